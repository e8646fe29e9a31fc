#include <algorithm>
#include <optional>
#include <utility>

#include <shoal/engine/error.h>

#include "kvstore/collective.h"
#include "kvstore/row_store.h"
#include "kvstore/scheduler_peers.h"
#include "kvstore/store_base.h"
#include "kvstore/value_table.h"
#include "ops/sum.h"

namespace shoal {
namespace {

using protocol::CallKind;

// A run of a flat array, shaped as `like`.
NDArray PartOf(const NDArray& flat, int64_t begin, const NDArray& like) {
  return flat.Slice(begin, begin + like.size()).Reshape(like.shape());
}

// Every device of every worker keeps all values, gets the same sums, and makes the same updates.
// The devices are those of the first push.
class AllreduceStore final : public StoreBase {
 public:
  AllreduceStore(std::string type, std::shared_ptr<Peers> peers, CollectiveFactory make)
      : type_(std::move(type)), peers_(std::move(peers)) {
    AbortingOnFailure([&] { collective_ = make(peers_); });
  }
  ~AllreduceStore() override { peers_->Abort("it left the job without closing its kvstore"); }

  std::string type() const override { return type_; }
  int rank() const override { return peers_->rank(); }
  int num_workers() const override { return peers_->count(); }
  void Abort(const std::string& reason) override {
    if (tables() != nullptr) tables()->carrier().Abort(reason);
    peers_->Abort(reason);
  }

 private:
  template <class Action>
  void AbortingOnFailure(const Action& action) {
    try {
      action();
    } catch (const std::exception& error) {
      peers_->Abort(error.what());
      throw;
    }
  }

  void AddKeys(const std::vector<KeyInit>& keys) override {
    const int64_t first = std::ssize(specs()) - std::ssize(keys);
    peers_->Call({.kind = CallKind::kInit, .keys = {specs().begin() + first, specs().end()}});
    if (keys.empty()) return;
    for (const KeyInit& key : keys) replicas_[0].Add(key);
    if (num_workers() > 1) BroadcastValues(first);
    for (int64_t key = first; key < std::ssize(specs()); ++key) {
      KeyInit shared = keys[key - first];
      shared.value = replicas_[0].value(key);
      shared.adopt = true;
      for (size_t device = 1; device < replicas_.size(); ++device) replicas_[device].Add(shared);
      PlaceOnDevices(key);
    }
  }

  // A sum of bytes to which only rank 0's first device adds anything, so any type keeps its bits.
  void BroadcastValues(int64_t first) {
    std::vector<Context> devices = devices_;
    if (devices.empty()) {
      devices = {replicas_[0].value(first).ctx()};
      collective_->UseDevices(devices);
    }
    for (int64_t key = first; key < std::ssize(specs()); ++key) {
      const NDArray& value = replicas_[0].value(key);
      if (value.size() == 0) continue;
      std::vector<NDArray> terms;
      for (const Context device : devices) {
        terms.emplace_back(Shape{value.size_bytes()}, device, DType::kUint8, engine()).SetZero();
      }
      if (rank() == 0) QueueCopies({{value, terms[0]}});
      collective_->QueueSum(terms);
      QueueCopies({{terms[0], value}});
      value.WaitToRead();
    }
  }

  void PlaceOnDevices(int64_t key) {
    for (size_t device = 0; device < devices_.size(); ++device) {
      replicas_[device].Move(key, devices_[device]);
    }
  }

  void UseOptimizer(const protocol::Call& call) override {
    peers_->Call(call);
    for (ValueTable& replica : replicas_) replica.UseOptimizer(optimizer(), call.kind);
  }

  void ChooseDevices(const std::vector<KeyWork>& all) {
    std::vector<Context> devices;
    for (const KeyWork& work : all) {
      for (const NDArray& value : work.values) {
        if (std::ranges::count(devices, value.ctx()) == 0) devices.push_back(value.ctx());
      }
    }
    // NCCL meets by a call to the scheduler, which must not pass the pushes of tables.
    if (tables() != nullptr) Drain();
    AbortingOnFailure([&] { collective_->UseDevices(devices); });
    devices_ = devices;
    replicas_.resize(devices.size(), ValueTable(replicas_[0]));
    for (int64_t key = 0; key < std::ssize(specs()); ++key) PlaceOnDevices(key);
  }

  // The first stands for any context that is not one of the devices.
  size_t DeviceOf(const NDArray& array) const {
    const auto found = std::ranges::find(devices_, array.ctx());
    return found == devices_.end() ? 0 : found - devices_.begin();
  }

  void Exchange(std::vector<KeyWork> all) override {
    const bool pushes = !all[0].values.empty();
    if (pushes && devices_.empty()) ChooseDevices(all);
    if (num_workers() == 1 && replicas_.size() == 1) {
      return replicas_[0].Queue(std::move(all), orders());
    }
    std::vector<std::vector<KeyWork>> shares(replicas_.size());
    for (const std::span<KeyWork> bucket : CutIntoBuckets(all, collective_->bucket_bytes())) {
      if (pushes) QueueSums(bucket);
      for (const KeyWork& work : bucket) {
        std::vector<KeyWork> parts(shares.size(), {.key = work.key, .priority = work.priority});
        for (const NDArray& sum : work.values) parts[DeviceOf(sum)].values = {sum};
        for (const NDArray& output : work.outputs)
          parts[DeviceOf(output)].outputs.push_back(output);
        for (size_t device = 0; device < parts.size(); ++device) {
          if (pushes || !parts[device].outputs.empty()) {
            shares[device].push_back(std::move(parts[device]));
          }
        }
      }
    }
    // With the keys' order in every task, the devices would take turns.
    const std::vector<Var> no_orders;
    for (size_t device = 0; device < shares.size(); ++device) {
      replicas_[device].Queue(std::move(shares[device]), device == 0 ? orders() : no_orders);
    }
  }

  // Replaces each key's values by one array on each device, which will hold the job's sum.
  void QueueSums(std::span<KeyWork> bucket) {
    std::map<DType, std::vector<KeyWork*>> types;
    for (KeyWork& work : bucket) types[specs()[work.key].dtype].push_back(&work);
    for (const auto& [dtype, keys] : types) {
      int64_t size = 0;
      for (const KeyWork* work : keys) size += work->values[0].size();
      // Push allows a type that cannot be summed only from one device of one worker.
      const bool copies = !CanSum(dtype);
      std::vector<NDArray>& flats = flats_[keys[0]->key];
      flats.resize(devices_.size());
      for (size_t device = 0; device < flats.size(); ++device) {
        if (flats[device].is_null() || flats[device].size() != size) {
          flats[device] = NDArray({size}, devices_[device], dtype, engine());
        }
        QueuePacking(keys, flats[device], copies ? std::nullopt : std::optional(device));
      }
      if (size > 0 && !copies) collective_->QueueSum(flats);
      int64_t begin = 0;
      for (KeyWork* work : keys) {
        const NDArray like = work->values[0];
        work->values.clear();
        for (const NDArray& flat : flats) work->values.push_back(PartOf(flat, begin, like));
        begin += like.size();
      }
    }
  }

  // Lays the keys end to end in `flat`, each as the sum of its values on `device`, or on all.
  void QueuePacking(const std::vector<KeyWork*>& keys, const NDArray& flat,
                    std::optional<size_t> device) {
    Task task{.ctx = flat.ctx(), .writes = {flat.var()}, .lane = Lane::kCommunicate};
    std::vector<KeyWork> parts;
    std::vector<ArrayCopy> copies;
    int64_t begin = 0;
    for (const KeyWork* work : keys) {
      KeyWork& part = parts.emplace_back(
          KeyWork{.key = work->key, .outputs = {PartOf(flat, begin, work->values[0])}});
      begin += work->values[0].size();
      for (const NDArray& value : work->values) {
        if (!device || DeviceOf(value) == device) part.values.push_back(value);
      }
      staging_.Fetch(part, flat.ctx(), copies);
      for (const NDArray& value : part.values) task.reads.push_back(value.var());
    }
    QueueCopies(std::move(copies));
    engine().Push(std::move(task), [parts = std::move(parts)](const RunContext& run) {
      for (const KeyWork& part : parts) {
        if (part.values.empty()) {
          ZeroInTask(run, part.outputs[0]);
        } else {
          SumArrays(run, part.values, part.outputs[0]);
        }
      }
    });
  }

  void ReadImages(const std::vector<Image>& images) override {
    for (const Image& image : images) replicas_[0].ReadImage(image.key, image.target);
  }
  void WriteImages(const std::vector<Image>& images) override {
    for (ValueTable& replica : replicas_) {
      for (const Image& image : images) replica.WriteImage(image.key, image.source.bytes);
    }
  }

  std::vector<double> CallWorkers(protocol::Call call) override {
    return peers_->Call(std::move(call));
  }

  std::shared_ptr<RowCarrier> MakeRowCarrier() override {
    auto* scheduled = dynamic_cast<SchedulerPeers*>(peers_.get());
    if (scheduled != nullptr && scheduled->job().num_servers > 0) {
      return MakeSharedCarrier({peers_, &scheduled->session()}, scheduled->job().num_servers);
    }
    if (num_workers() == 1) return MakeLocalCarrier();
    Require(scheduled == nullptr, "kvstore '", type_,
            "' keeps its tables on servers, and this job ",
            "has none; give 'shoal launch' -s 1 or more, or use mpirun or 'srun --mpi=pmix'");
    return MakeSeparateCarrier(Seat::Take(type_, /*needs_servers=*/true));
  }

  void Leave() override {
    for (const ValueTable& replica : replicas_) {
      for (int64_t key = 0; key < std::ssize(specs()); ++key) replica.value(key).WaitToRead();
    }
    peers_->Close();
  }

  std::string type_;
  std::shared_ptr<Peers> peers_;  // Queued tasks may outlive the store.
  std::unique_ptr<Collective> collective_;
  std::vector<Context> devices_;
  std::vector<ValueTable> replicas_{1};            // By device.
  std::map<int64_t, std::vector<NDArray>> flats_;  // By the first key in them, then by device.
  Staging staging_;
};

}  // namespace

std::unique_ptr<StoreBase> MakeAllreduceStore(const std::string& type, std::shared_ptr<Peers> peers,
                                              CollectiveFactory make) {
  return std::make_unique<AllreduceStore>(type, std::move(peers), make);
}

}  // namespace shoal
