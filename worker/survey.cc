#include "worker/survey.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <set>

#include <shoal/kvstore/kvstore.h>

#include "engine/gpu.h"
#include "engine/storage.h"
#include "graph/piece_cost.h"
#include "kvstore/backends.h"
#include "net/numbers.h"
#include "net/variables.h"
#include "worker/free_memory.h"

namespace shoal {
namespace {

constexpr int64_t kProbeElements = int64_t{1} << 19;
constexpr int64_t kUpdateElements = int64_t{1} << 20;
// Links to workers that are further away in rank are taken to be like the slowest of these.
constexpr int kMostProbedDistance = 8;
// Micro-batches larger than those of this many workers are not run, but scaled from that size.
constexpr int kMostProfiledWorkers = 4;
// For messages, and the libraries' own memory.
constexpr int64_t kReserveBytes = int64_t{32} << 20;

// The shortest of a few runs.
double Time(Engine& engine, int runs, const std::function<void()>& queue) {
  std::chrono::duration<double> shortest = std::chrono::hours(1);
  for (int run = 0; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    queue();
    engine.WaitForAll();
    shortest = std::min<decltype(shortest)>(shortest, std::chrono::steady_clock::now() - start);
  }
  return shortest.count();
}

NDArray Zeros(int64_t size, Context ctx, Engine& engine) {
  NDArray array({size}, ctx, DType::kFloat32, engine);
  array.SetZero();
  return array;
}

// All workers send at once, each to the one at the same distance, as they would in a pipeline.
void MeasureLinks(Mesh& mesh, Engine& engine, Survey& survey) {
  const int count = mesh.num_workers();
  survey.seconds_per_byte.assign(count, 0);
  survey.latency_seconds.assign(count, 0);
  const NDArray sent = Zeros(kProbeElements, Context::Cpu(), engine);
  const NDArray received = Zeros(kProbeElements, Context::Cpu(), engine);
  std::vector<int> unprobed;
  for (int distance = 1; distance < count; ++distance) {
    const int to = (mesh.rank() + distance) % count;
    if (std::min(distance, count - distance) > kMostProbedDistance) {
      unprobed.push_back(to);
      continue;
    }
    const auto time = [&](int64_t size, int runs) {
      return Time(engine, runs, [&] {
        mesh.Send(sent.Slice(0, size), {to});
        mesh.Receive(received.Slice(0, size), {(mesh.rank() + count - distance) % count});
      });
    };
    const double round_trip = time(1, 4);
    survey.latency_seconds[to] = round_trip / 2;
    survey.seconds_per_byte[to] = std::max(0.0, time(kProbeElements, 3) - round_trip) /
                                  static_cast<double>(sent.size_bytes());
  }
  for (std::vector<double>* figures : {&survey.seconds_per_byte, &survey.latency_seconds}) {
    const double slowest = std::ranges::max(*figures);
    for (const int to : unprobed) (*figures)[to] = slowest;
  }
}

double MeasureUpdates(const SplitTask& task, Context ctx) {
  if (!task.optimizer) return 0;
  const std::unique_ptr<KVStore> store = MakeStore("local", {});
  const NDArray weight = Zeros(kUpdateElements, ctx, task.engine);
  const NDArray gradient = Zeros(kUpdateElements, ctx, task.engine);
  store->Init({{.key = 0, .value = weight, .adopt = true}});
  store->SetOptimizer(*task.optimizer);
  return Time(task.engine, 3,
              [&] {
                store->Push({{0, {gradient}}});
              }) /
         static_cast<double>(weight.size_bytes());
}

Sharers CountSharers(Mesh& mesh) {
  const std::vector<double> own = {HashToGather(NameOfMachine()),
                                   HashToGather(NameOfControlGroup())};
  Sharers sharers{0, 0};
  for (const std::vector<double>& other : mesh.Gather(own)) {
    sharers.machine += other[0] == own[0] ? 1 : 0;
    sharers.control_group += other[1] == own[1] ? 1 : 0;
  }
  return sharers;
}

// By GPU: how many workers of this machine may use it, as far as they number their GPUs alike.
std::map<int, int> CountGpuSharers(Mesh& mesh, const std::set<Context>& contexts) {
  constexpr int kMostIds = 52;  // The bits of a double.
  uint64_t ids = 0;
  for (const Context ctx : contexts) {
    if (ctx.is_gpu() && ctx.id < kMostIds) ids |= uint64_t{1} << ctx.id;
  }
  const double view =
      HashToGather(NameOfMachine() + ReadVariable("CUDA_VISIBLE_DEVICES").value_or("all"));
  std::map<int, int> sharers;
  for (const std::vector<double>& other : mesh.Gather({view, static_cast<double>(ids)})) {
    for (int id = 0; id < kMostIds && other[0] == view; ++id) {
      sharers[id] += static_cast<int>(static_cast<uint64_t>(other[1]) >> id & 1U);
    }
  }
  return sharers;
}

class Surveyor {
 public:
  Surveyor(const SplitTask& task, const GroupedModel& model, const std::vector<int>& replica_sizes,
           Mesh& mesh)
      : task_(task),
        model_(model),
        sizes_(replica_sizes),
        mesh_(mesh),
        sharers_(CountSharers(mesh)) {
    if (task.wishes.automatic) contexts_.insert(task.devices.begin(), task.devices.end());
    for (const auto& [group, place] : task.wishes.fixed) {
      const bool exists = !place.ctx.is_gpu() || place.ctx.id < GpuCount();
      const auto may_be_here = [&, rank = place.rank](int size) {
        return mesh.rank() % size == rank;
      };
      if (exists && std::ranges::any_of(sizes_, may_be_here)) contexts_.insert(place.ctx);
    }
    gpu_sharers_ = CountGpuSharers(mesh, contexts_);
  }

  Survey Run() {
    Survey survey{.gpu_count = GpuCount()};
    MeasureLinks(mesh_, task_.engine, survey);
    for (const Context ctx : contexts_) {
      Survey::Device device{.ctx = ctx, .update_seconds_per_byte = MeasureUpdates(task_, ctx)};
      std::map<int64_t, std::vector<Survey::Part>> profiles;
      for (const int size : sizes_) device.parts.push_back(PartsFor(size, ctx, profiles));
      survey.devices.push_back(std::move(device));
    }
    // Once no worker holds memory for its profile, and the libraries have taken theirs.
    for (const Context ctx : contexts_) EmptyPool(ctx);
    mesh_.Call({});
    for (Survey::Device& device : survey.devices) {
      device.free_bytes = static_cast<double>(FreeBytes(device.ctx));
    }
    return survey;
  }

 private:
  int64_t FreeBytes(Context ctx) const {
    EmptyPool(ctx);
    const int64_t cpus = std::ssize(contexts_) - std::ranges::count_if(contexts_, &Context::is_gpu);
    const int sharers = gpu_sharers_.contains(ctx.id) ? std::max(1, gpu_sharers_.at(ctx.id)) : 1;
    const int64_t bytes = ctx.is_gpu() ? gpu::GetMemoryInfo(ctx.id).free_bytes / sharers
                                       : FreeHostBytes(sharers_) / cpus;
    // The pool rounds each block up by as much as a sixteenth.
    const int64_t usable = std::max<int64_t>(0, bytes - bytes / 16 - kReserveBytes);
    return std::min(usable, task_.wishes.memory_limit_bytes.value_or(usable));
  }

  bool MayRunHere(const Partition::Piece& piece, Context ctx) const {
    const auto found = task_.wishes.fixed.find(model_.groups.names[piece.owner]);
    if (found == task_.wishes.fixed.end()) return true;
    return std::ranges::any_of(sizes_, [&](int size) {
      return found->second == Place{mesh_.rank() % size, ctx};
    });
  }

  std::vector<Survey::Part> Profile(int64_t rows, Context ctx) const {
    const Graph shaped = model_.partition.Reshaped(task_.model.InputShapes(rows));
    BindOptions options = task_.bind;
    options.ctx = ctx;
    if (!ctx.is_gpu()) options.compute_type = DType::kFloat32;
    std::vector<Survey::Part> parts;
    for (const Partition::Piece& piece : model_.partition.pieces()) {
      Survey::Part& part = parts.emplace_back();
      if (!MayRunHere(piece, ctx)) continue;
      const PieceCost cost = MeasurePiece(model_.partition, piece, shaped, task_.request(), options,
                                          task_.engine, FreeBytes(ctx));
      part = {static_cast<double>(cost.kept_bytes), static_cast<double>(cost.scratch_bytes),
              cost.seconds.value_or(Survey::kUnmeasured)};
    }
    return parts;
  }

  // `profiles` are those made so far, by their rows.
  std::vector<Survey::Part> PartsFor(int size, Context ctx,
                                     std::map<int64_t, std::vector<Survey::Part>>& profiles) const {
    const int64_t rows = task_.RowsOf(size, mesh_.num_workers());
    const int64_t most_rows = kMostProfiledWorkers * task_.RowsOf(1, mesh_.num_workers());
    const int64_t run_rows = sizes_.size() == 1 ? rows : std::min(rows, most_rows);
    const auto [found, is_new] = profiles.try_emplace(run_rows);
    if (is_new) found->second = Profile(run_rows, ctx);
    std::vector<Survey::Part> parts = found->second;
    const double scale = static_cast<double>(rows) / static_cast<double>(run_rows);
    for (Survey::Part& part : parts) {
      part.kept_bytes *= scale;
      part.scratch_bytes *= scale;
      if (part.seconds > 0) part.seconds *= scale;
    }
    return parts;
  }

  const SplitTask& task_;
  const GroupedModel& model_;
  const std::vector<int>& sizes_;
  Mesh& mesh_;
  Sharers sharers_;
  std::set<Context> contexts_;
  std::map<int, int> gpu_sharers_;
};

template <class Numbers>
void Describe(Numbers& field, Survey& survey) {
  field.List(survey.devices, [&](Survey::Device& device) {
    auto type = static_cast<int>(device.ctx.type);
    field(type);
    device.ctx.type = static_cast<DeviceType>(type);
    field(device.ctx.id);
    field(device.free_bytes);
    field(device.update_seconds_per_byte);
    field.List(device.parts, [&](std::vector<Survey::Part>& parts) {
      field.List(parts, [&](Survey::Part& part) {
        field(part.kept_bytes);
        field(part.scratch_bytes);
        field(part.seconds);
      });
    });
  });
  field(survey.gpu_count);
  field(survey.seconds_per_byte);
  field(survey.latency_seconds);
}

}  // namespace

double HashToGather(const std::string& text) {
  return static_cast<double>(std::hash<std::string>()(text) >> 12U);
}

std::vector<Survey> SurveyWorkers(const SplitTask& task, const GroupedModel& model,
                                  const std::vector<int>& replica_sizes, Mesh& mesh) {
  std::vector<Survey> surveys = {Surveyor(task, model, replica_sizes, mesh).Run()};
  protocol::NumberWriter writer;
  Describe(writer, surveys[0]);
  const auto sizes = mesh.Gather({static_cast<double>(writer.numbers.size())});
  const auto room_for = [&](int rank) {
    return NDArray({static_cast<int64_t>(sizes[rank][0])}, {}, DType::kFloat64, task.engine);
  };
  if (mesh.rank() != 0) {
    const NDArray numbers = room_for(mesh.rank());
    numbers.CopyFrom(writer.numbers);
    mesh.Send(numbers, {0});
    return {};
  }
  for (int rank = 1; rank < mesh.num_workers(); ++rank) {
    const NDArray numbers = room_for(rank);
    mesh.Receive(numbers, {rank});
    const std::vector<double> received = numbers.ToVector<double>();
    protocol::NumberReader reader(received);
    Describe(reader, surveys.emplace_back());
  }
  return surveys;
}

}  // namespace shoal
