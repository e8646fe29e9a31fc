#include "worker/placement_cases.h"

#include <algorithm>
#include <set>

#include "ops/optimizer.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

using protocol::PlacementCase;

// Between two devices of one worker, which is not measured: about what memory or PCIe gives.
constexpr double kLocalSecondsPerByte = 1e-10;
constexpr double kLocalLatencySeconds = 2e-5;
// For a part that has not run on a device, so that the search stays away from it.
constexpr double kUnmeasuredSeconds = 3600;

// One device of a replica, in each replica.
using Copies = std::vector<const Survey::Device*>;

const Survey::Device* Find(const Survey& survey, Context ctx) {
  const auto found = std::ranges::find(survey.devices, ctx, &Survey::Device::ctx);
  return found == survey.devices.end() ? nullptr : &*found;
}

// Empty unless every replica has it.
Copies CopiesOf(Place place, const std::vector<Survey>& surveys, int size) {
  Copies copies;
  for (size_t rank = place.rank; rank < surveys.size(); rank += size) {
    copies.push_back(Find(surveys[rank], place.ctx));
    if (copies.back() == nullptr) return {};
  }
  return copies;
}

void RequireFixedDevices(const PlaceWishes& wishes, const std::vector<Survey>& surveys, int size) {
  for (const auto& [group, place] : wishes.fixed) {
    for (size_t rank = place.rank; rank < surveys.size(); rank += size) {
      const int gpus = surveys[rank].gpu_count;
      RequireUsage(Find(surveys[rank], place.ctx) != nullptr, wishes.source, " puts '", group,
                   "' on ", place, ", but worker ", rank, " has only cpu",
                   gpus == 0   ? ""
                   : gpus == 1 ? " and gpu:0"
                               : StrCat(" and gpu:0 to gpu:", gpus - 1));
    }
  }
}

PlacementCase::Device DeviceOf(Place place, const std::vector<Place>& places,
                               const std::vector<Survey>& surveys, int size) {
  const Copies copies = CopiesOf(place, surveys, size);
  PlacementCase::Device device{.free_bytes = copies[0]->free_bytes};
  for (const Survey::Device* copy : copies) {
    device.free_bytes = std::min(device.free_bytes, copy->free_bytes);
    device.update_seconds_per_byte =
        std::max(device.update_seconds_per_byte, copy->update_seconds_per_byte);
  }
  const auto slowest = [&](std::vector<double> Survey::*figures, int to, double local) {
    for (size_t first = 0; first < surveys.size(); first += size) {
      local = std::max(local, (surveys[first + place.rank].*figures).at(first + to));
    }
    return local;
  };
  for (const Place to : places) {
    device.seconds_per_byte.push_back(
        slowest(&Survey::seconds_per_byte, to.rank, kLocalSecondsPerByte));
    device.latency_seconds.push_back(
        slowest(&Survey::latency_seconds, to.rank, kLocalLatencySeconds));
  }
  // Each replica sends all parts but one to be summed, and that one to all the others.
  const double share = 2 - 2 / static_cast<double>(copies.size());
  for (size_t from = place.rank; from < surveys.size(); from += size) {
    for (size_t to = place.rank; to < surveys.size(); to += size) {
      device.sum_seconds_per_byte =
          std::max(device.sum_seconds_per_byte, share * surveys[from].seconds_per_byte.at(to));
    }
  }
  return device;
}

// `counted` has the variables that earlier pieces hold.
void AddWeights(const Partition& partition, const Partition::Piece& piece, int copies_of_trained,
                std::set<int>& counted, PlacementCase::Part& part) {
  for (const auto* list : {&piece.variables, &piece.aux_states}) {
    for (const int value : *list) {
      if (partition.IsInput(value) || !counted.insert(value).second) continue;
      const auto bytes = static_cast<double>(partition.graph().values[value].spec.size_bytes());
      const bool trained = partition.WantsGradient(value);
      part.trained_bytes += trained ? bytes : 0;
      part.fixed_bytes += bytes * (trained ? copies_of_trained : 1);
    }
  }
}

void AddProfile(const Copies& copies, size_t size_index, size_t piece, PlacementCase::Part& part) {
  double seconds = 0;
  for (const Survey::Device* copy : copies) {
    const Survey::Part& measured = copy->parts.at(size_index).at(piece);
    part.kept_bytes = std::max(part.kept_bytes, measured.kept_bytes);
    part.scratch_bytes = std::max(part.scratch_bytes, measured.scratch_bytes);
    seconds = std::max(seconds, measured.seconds < 0 ? kUnmeasuredSeconds : measured.seconds);
  }
  part.seconds.push_back(seconds);
}

// Gives devices of one type times that differ only by one factor each. The search would otherwise
// put each group wherever the noise of its short profile happened to favour it.
void Smooth(const std::vector<Place>& places, DeviceType type,
            std::vector<PlacementCase::Part>& parts) {
  std::vector<size_t> devices;
  for (size_t device = 0; device < places.size(); ++device) {
    if (places[device].ctx.type == type) devices.push_back(device);
  }
  std::vector<double*> rows;
  std::vector<double> totals(places.size());
  for (PlacementCase::Part& part : parts) {
    const auto is_unmeasured = [&](size_t device) {
      return part.seconds[device] == kUnmeasuredSeconds;
    };
    if (std::ranges::any_of(devices, is_unmeasured)) continue;
    rows.push_back(part.seconds.data());
    for (const size_t device : devices) totals[device] += part.seconds[device];
  }
  for (double* seconds : rows) {
    double share = 0;
    for (const size_t device : devices)
      share += seconds[device] / totals[device] / std::ssize(devices);
    for (const size_t device : devices) seconds[device] = share * totals[device];
  }
}

}  // namespace

ReplicaCase::ReplicaCase(const SplitTask& task, const GroupedModel& model,
                         const std::vector<Survey>& surveys, int size, size_t size_index)
    : replica_size(size) {
  const int64_t rows = task.ReplicaRows(size, static_cast<int>(surveys.size()));
  figures.micro_batches = static_cast<int>(std::min<int64_t>(task.micro_batches, rows));
  RequireFixedDevices(task.wishes, surveys, size);
  std::vector<Copies> copies;
  for (int rank = 0; rank < size; ++rank) {
    for (const Survey::Device& device : surveys[rank].devices) {
      Copies found = CopiesOf({rank, device.ctx}, surveys, size);
      if (found.empty()) continue;
      places.push_back({rank, device.ctx});
      copies.push_back(std::move(found));
    }
  }
  // Every worker loads the replica's batch, and the next one meanwhile.
  double batch_bytes = 0;
  for (const auto& [name, shape] : task.model.InputShapes(rows)) {
    batch_bytes += 2.0 * sizeof(float) * static_cast<double>(shape.size());
  }
  for (const Place place : places) {
    double& free = figures.devices.emplace_back(DeviceOf(place, places, surveys, size)).free_bytes;
    if (place.ctx == Context::Cpu()) free = std::max(0.0, free - batch_bytes);
  }
  for (const std::string& group : model.groups.names) {
    const auto wish = task.wishes.fixed.find(group);
    figures.fixed.push_back(wish == task.wishes.fixed.end()
                                ? PlacementCase::kFree
                                : std::ranges::find(places, wish->second) - places.begin());
  }

  // The weight, its gradient, the optimizer's states, and what other replicas send of the gradient.
  const int copies_of_trained =
      2 + (task.optimizer ? Optimizer::Create(*task.optimizer)->num_states() : 0) +
      (size < std::ssize(surveys) ? 1 : 0);
  const Partition& partition = model.partition;
  std::set<int> counted;
  for (const Partition::Piece& piece : partition.pieces()) {
    PlacementCase::Part part{.group = piece.owner};
    AddWeights(partition, piece, copies_of_trained, counted, part);
    for (const Copies& device : copies) AddProfile(device, size_index, figures.parts.size(), part);
    figures.parts.push_back(std::move(part));
  }
  for (const DeviceType type : {DeviceType::kCpu, DeviceType::kGpu})
    Smooth(places, type, figures.parts);
  const Graph shaped =
      partition.Reshaped(task.model.InputShapes(task.RowsOf(size, std::ssize(surveys))));
  for (const Partition::Link& link : partition.links()) {
    figures.edges.push_back({link.from, link.to,
                             static_cast<double>(shaped.values[link.value].spec.size_bytes()),
                             partition.WantsGradient(link.value) ? 2 : 1});
  }
}

}  // namespace shoal
