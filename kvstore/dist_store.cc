#include <algorithm>
#include <utility>

#include <shoal/engine/error.h>

#include "engine/profiler.h"
#include "kvstore/backends.h"
#include "kvstore/seat.h"
#include "kvstore/session.h"
#include "kvstore/store_base.h"

namespace shoal {
namespace {

using protocol::CallKind;
using protocol::Op;

Op OpOf(const KeyWork& work) {
  if (work.values.empty()) return Op::kPull;
  return work.outputs.empty() ? Op::kPush : Op::kPushPull;
}

const char* NameOf(Op op) {
  if (op == Op::kPushPull) return "push and pull";
  if (op == Op::kPush) return "push";
  if (op == Op::kPull) return "pull";
  return op == Op::kSave ? "save" : "assign";
}

// Keeps the values on the job's servers. Arrays on the host are sent from where they lie, and a
// reply is copied once, into the outputs. A GPU's arrays pass through pinned memory.
class DistStore final : public StoreBase {
 public:
  DistStore(const std::string& type, const GradientRules& rules)
      : StoreBase(rules),
        type_(type),
        sums_on_devices_(type.starts_with("dist_device")),
        seat_(Seat::Take(type, /*needs_servers=*/true)),
        session_(std::make_shared<Session>(seat_->job())) {}
  ~DistStore() override { session_->Abort("it left the job without closing its kvstore"); }

  std::string type() const override { return type_; }
  int rank() const override { return session_->rank(); }
  int num_workers() const override { return seat_->job().num_workers; }
  void Abort(const std::string& reason) override { session_->Abort(reason); }

 private:
  void AddKeys(const std::vector<KeyInit>& keys) override {
    const int64_t first = std::ssize(specs()) - std::ssize(keys);
    session_->Call({.kind = CallKind::kInit, .keys = {specs().begin() + first, specs().end()}});
    if (rank() == 0 && !keys.empty()) {
      std::vector<KeyWork> all;
      all.reserve(keys.size());
      for (const KeyInit& key : keys) {
        all.push_back({.key = first + std::ssize(all), .values = {key.value}});
      }
      QueueSums(all, /*on_devices=*/false);
      QueueTransfers(all, [](const KeyWork&) { return Op::kAssign; });
      Drain();
    }
    CallWorkers({});
  }

  void UseOptimizer(const protocol::Call& call) override { session_->Call(call); }

  void Exchange(std::vector<KeyWork> all) override {
    // No bucket can end before the norm of all is known. As tasks of their own they would wait for
    // each other for ever in an engine that runs one at a time.
    const bool together = optimizer() && optimizer()->needs_global_norm() && !all[0].values.empty();
    for (const std::span<KeyWork> bucket : CutIntoBuckets(all, kHostBucketBytes)) {
      if (sums_on_devices_) QueueSums(bucket, /*on_devices=*/true);
      QueueSums(bucket, /*on_devices=*/false);
      if (!together) QueueRound(bucket);
    }
    if (together) QueueRound(all);
  }

  void QueueRound(std::span<KeyWork> keys) {
    std::vector<ArrayCopy> uploads;
    for (KeyWork& work : keys) StageOutputs(work, uploads);
    QueueTransfers(keys, OpOf);
    QueueCopies(std::move(uploads));
  }

  // Replaces each key's values by one array that will hold their sum, on the host or on a device.
  void QueueSums(std::span<KeyWork> bucket, bool on_devices) {
    std::vector<ArrayCopy> copies;
    std::map<Context, std::pair<Task, std::vector<KeyWork>>> places;
    for (KeyWork& work : bucket) {
      if (work.values.empty() || (on_devices && work.values.size() == 1)) continue;
      const Context home = on_devices ? balance_.HomeOf(work) : Context::Cpu();
      staging_.Fetch(work, home, copies);
      if (work.values.size() == 1) continue;
      auto& [task, sums] = places[home];
      task.ctx = home;
      task.lane = Lane::kCommunicate;
      if (!home.is_gpu()) {
        task.priority = sums.empty() ? work.priority : std::max(task.priority, work.priority);
      }
      for (const NDArray& value : work.values) task.reads.push_back(value.var());
      const NDArray sum = staging_.Result(work.key, work.values[0], home);
      sum.DeclareWrite(task);
      sums.push_back({.values = std::exchange(work.values, {sum}), .outputs = {sum}});
    }
    QueueCopies(std::move(copies));
    for (auto& [home, place] : places) {
      engine().Push(std::move(place.first),
                    [sums = std::move(place.second)](const RunContext& run) {
                      for (const KeyWork& sum : sums) SumArrays(run, sum.values, sum.outputs[0]);
                    });
    }
  }

  // Replaces the outputs on GPUs by one array on the host, from which `uploads` fill them.
  void StageOutputs(KeyWork& work, std::vector<ArrayCopy>& uploads) {
    NDArray staged;
    std::erase_if(work.outputs, [&](const NDArray& output) {
      if (!output.ctx().is_gpu()) return false;
      if (staged.is_null()) {
        staged = staging_.Result(work.key, output, Context::Pinned(output.ctx().id));
      }
      uploads.push_back({staged, output, work.priority});
      return true;
    });
    if (!staged.is_null()) work.outputs.push_back(staged);
  }

  void QueueTransfers(std::span<KeyWork> bucket, Op (*op_of)(const KeyWork&)) {
    Task task{.lane = Lane::kInline};
    std::vector<Session::Transfer> transfers;
    transfers.reserve(bucket.size());
    for (KeyWork& work : bucket) {
      task.reads.push_back(orders()[work.key]);
      task.writes.push_back(orders()[work.key]);
      for (const NDArray& value : work.values) task.reads.push_back(value.var());
      for (const NDArray& output : work.outputs) output.DeclareWrite(task);
      protocol::Request request{.key = work.key, .op = op_of(work), .priority = work.priority};
      if (!work.values.empty()) request.value = PayloadOf(work.values[0]);
      const double scale = IsMean(work.key) ? 1.0 / num_workers() : 1;
      transfers.push_back({std::move(request), std::move(work.outputs), scale});
    }
    StartAfter(std::move(task), std::move(transfers));
  }

  void StartAfter(Task task, std::vector<Session::Transfer> transfers) {
    const protocol::Request& first = transfers.front().request;
    std::string keys = specs()[first.key].name;
    if (transfers.size() > 1) keys += " and " + std::to_string(transfers.size() - 1) + " more";
    int64_t bytes = 0;
    for (const Session::Transfer& transfer : transfers) {
      bytes += specs()[transfer.request.key].size_bytes();
    }
    engine().PushAsync(
        std::move(task),
        [session = session_, type = NameOf(first.op), keys = std::move(keys), bytes,
         transfers = std::move(transfers)](const RunContext&, Completion done) mutable {
          session->Start(std::move(transfers),
                         TimeExchange(type, std::move(keys), bytes, std::move(done)));
        });
  }

  void ReadImages(const std::vector<Image>& images) override { MoveImages(images, Op::kSave); }
  void WriteImages(const std::vector<Image>& images) override { MoveImages(images, Op::kRestore); }

  void MoveImages(const std::vector<Image>& images, Op op) {
    Task task{.lane = Lane::kInline};
    std::vector<Session::Transfer> transfers;
    for (const Image& image : images) {
      if (!image.own) continue;
      task.writes.push_back(orders()[image.key]);
      transfers.push_back(
          {{.key = image.key, .op = op, .value = image.source, .runs = image.runs}});
      if (op == Op::kSave) transfers.back().outputs = {image.target};
    }
    if (!transfers.empty()) StartAfter(std::move(task), std::move(transfers));
    Drain();
  }

  protocol::Payload ReadResidual(int64_t key) override {
    protocol::Payload residual;
    session_->Visit([&](protocol::ClientCore& core) { residual = core.ReadResidual(key); });
    return residual;
  }
  void WriteResidual(int64_t key, const protocol::Payload& residual) override {
    session_->Visit([&](protocol::ClientCore& core) { core.WriteResidual(key, residual); });
  }

  std::vector<double> CallWorkers(protocol::Call call) override {
    return session_->Call(std::move(call));
  }

  std::shared_ptr<RowCarrier> MakeRowCarrier() override {
    return MakeSharedCarrier(session_, seat_->job().num_servers);
  }

  void Leave() override {
    session_->Close();
    seat_->Leave();
  }

  std::string type_;
  bool sums_on_devices_;
  std::unique_ptr<Seat> seat_;
  std::shared_ptr<Session> session_;  // Queued tasks may outlive the store.
  DeviceBalance balance_;
  Staging staging_;
};

}  // namespace

std::unique_ptr<StoreBase> MakeDistStore(const std::string& type, const GradientRules& rules) {
  return std::make_unique<DistStore>(type, rules);
}

}  // namespace shoal
