#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include <shoal/kvstore/kvstore.h>

#include "kvstore/custom_updates.h"
#include "kvstore/staging.h"
#include "net/messages.h"
#include "ops/optimizer.h"

namespace shoal {

class JobWatch;
class RowCarrier;
class RowStore;
struct WatchOptions;

// How the keys that are optimised travel to servers. See protocol::KeySpec.
struct GradientRules {
  std::optional<int64_t> staleness;
  protocol::Compression compression;
};

// Copies of what a store holds.
struct StoreState {
  std::map<std::string, protocol::Payload> entries;
  // By key, the values and optimizer states among them that are trained, as float32.
  std::map<std::string, protocol::Payload> trained;
};

// What all back ends share: it numbers the keys and checks every call, so that a refused call
// changes nothing and a back end sees only valid ones.
class StoreBase : public KVStore {
 public:
  ~StoreBase() override;

  void Init(const std::vector<KeyInit>& keys) final;
  void Broadcast(const std::vector<KeyArrays>& keys) final;
  void SetOptimizer(const OptimizerSpec& optimizer) final;
  void AdjustOptimizer(const Attributes& settings) final;
  void SetUpdater(UpdateFunction update) final;
  void Push(const std::vector<KeyArrays>& keys) final;
  void Pull(const std::vector<KeyArrays>& keys) final;
  void PushPull(const std::vector<KeyArrays>& keys) final;
  void InitTables(const std::vector<TableInit>& tables) final;
  void PushPullRows(const std::vector<KeyRows>& pushes, const std::vector<KeyRows>& pulls) final;
  using KVStore::PullRows;
  void PullRows(const std::vector<KeyRows>& pulls, UnseenRows unseen) final;
  void RowSparsePull(const std::vector<KeyRows>& pulls) final;
  int64_t CountRows(const StoreKey& key) final;
  std::vector<double> SumOverWorkers(const std::vector<double>& numbers) final;
  void Close() final;

  // As StoreOptions::compression, for a caller that learns it after Create. Before the first key.
  void SetCompression(const std::string& compression);

  // Shows the job until Close. All workers call it together, before the first key.
  void Watch(const WatchOptions& options);

  // As Init, for a caller with an optimizer of its own, and keys that are not optimised. A pull of
  // these gives the workers' mean, and `compress` holds for them. Several workers need servers.
  void InitGradientMeans(const std::vector<KeyInit>& keys);

  // The rest of the public calls are for snapshots. All workers make them together.

  const std::vector<protocol::KeySpec>& specs() const { return specs_; }
  // Null before the first table. Its blocking calls come after a Barrier.
  RowStore* tables() const { return tables_.get(); }
  // Throws for an unknown name.
  int64_t FindTable(const std::string& name) const;
  // With the tables, and without the key that QueueVote adds.
  size_t CountKeys() const;
  // That of the store's arrays; there is none before the first key.
  Engine& engine() const { return *engine_; }
  // Empty until SetOptimizer.
  std::optional<OptimizerSpec> optimizer_spec() const;

  // These two block. Each worker copies its share of the store, and any store with the same keys
  // and optimizer takes it back, before its first push. `find` gives nothing for an unknown name.
  StoreState CopyState();
  using FindState = std::function<std::optional<protocol::Payload>(const std::string& name)>;
  void RestoreState(const FindState& find);

  // Queues the sum of a small float32 array on the host over all workers, in place. It comes after
  // the store's first push, and the array always has the same shape.
  virtual void QueueVote(const NDArray& counts);

 protected:
  // A key's image, as net/messages.h describes it.
  struct Image {
    int64_t key = 0;
    int runs = 1;
    NDArray target;            // Bytes on the host, for ReadImages to fill.
    protocol::Payload source;  // For WriteImages.
    bool own = true;           // Whether it is in this worker's share.
  };
  // The workers that have the same keys, and this one's place among them.
  struct Sharers {
    int count = 1;
    int own = 0;
  };

  explicit StoreBase(GradientRules rules = {});

  // `keys` have become the last entries of specs().
  virtual void AddKeys(const std::vector<KeyInit>& keys) = 0;
  // `call` is of SetOptimizer or AdjustOptimizer, and optimizer() is the one that it describes.
  virtual void UseOptimizer(const protocol::Call& call) = 0;
  // Queues the work on engine(), in tasks that update orders(). There is at least one key.
  virtual void Exchange(std::vector<KeyWork> work) = 0;
  // Blocks until all workers have made a call that has only numbers, and returns its result.
  virtual std::vector<double> CallWorkers(protocol::Call call) = 0;
  virtual void Leave() = 0;
  // All workers call it together, for the first table.
  virtual std::shared_ptr<RowCarrier> MakeRowCarrier();

  virtual Sharers sharers() const { return {num_workers(), rank()}; }
  // These block, and no work is queued. Every worker gets all its keys to write.
  virtual void ReadImages(const std::vector<Image>& images) = 0;
  virtual void WriteImages(const std::vector<Image>& images) = 0;
  // What compression has held back in this worker. It is empty if that is nothing.
  virtual protocol::Payload ReadResidual(int64_t /*key*/) { return {}; }
  virtual void WriteResidual(int64_t /*key*/, const protocol::Payload& /*residual*/) {}

  // Null until SetOptimizer.
  const std::shared_ptr<const Optimizer>& optimizer() const { return optimizer_; }

  bool IsMean(int64_t key) const { return mean_keys_.contains(key); }

  // By key. A task that updates one follows the key's earlier tasks.
  const std::vector<Var>& orders() const { return orders_; }
  // Blocks until all such tasks have ended. If one failed, aborts the job and throws.
  void Drain();

 private:
  enum class Direction { kPush, kPull, kBoth };

  void RequireOpen() const;
  enum class Compressed { kWeights, kAnyFloat32 };
  protocol::KeySpec SpecOf(const KeyInit& key, Compressed compressed = Compressed::kWeights) const;
  void InitKeys(const std::vector<KeyInit>& keys, Compressed compressed);
  void ChangeOptimizer(protocol::CallKind kind, const OptimizerSpec& spec);
  // After a call that failed half way, the back end must get no more work.
  void BreakingOnFailure(const std::function<void()>& action);
  void CheckAndExchange(const std::vector<KeyArrays>& keys, Direction direction);
  std::vector<bool> ChooseShare() const;
  std::string NameResidual(const protocol::KeySpec& spec) const;
  int64_t Find(const std::string& key) const;
  static void CheckArrays(const protocol::KeySpec& spec, const std::vector<NDArray>& arrays,
                          const Engine& engine);
  void CheckPush(const protocol::KeySpec& spec, const std::vector<NDArray>& values) const;

  void CountPush(const std::string& key);

  bool IsTable(const std::string& name) const;
  protocol::TableSpec TableOf(const KeyInit& key) const;
  void CheckNewTables(const std::vector<protocol::TableSpec>& specs) const;
  void AddTables(const std::vector<protocol::TableSpec>& specs);
  void AssignRows(const std::vector<KeyInit>& keys);
  void AddRowsToPush(const KeyArrays& key, bool pulls, std::vector<KeyRows>& pushes) const;
  void CheckPush(const protocol::TableSpec& spec) const;
  void ExchangeRows(const std::vector<KeyRows>& pushes, const std::vector<KeyRows>& pulls,
                    UnseenRows unseen);

  GradientRules rules_;
  std::vector<protocol::KeySpec> specs_;
  std::vector<Var> orders_;
  std::set<int64_t> mean_keys_;
  std::unordered_map<std::string, int64_t> numbers_;
  std::shared_ptr<const Optimizer> optimizer_;
  OptimizerSpec optimizer_spec_;
  std::optional<CustomUpdates> custom_updates_;
  std::unique_ptr<RowStore> tables_;
  std::unique_ptr<JobWatch> watch_;
  std::string first_pushed_key_;
  Engine* engine_ = nullptr;
  bool closed_ = false;
  std::exception_ptr broken_;  // Why a call failed half way.
};

}  // namespace shoal
