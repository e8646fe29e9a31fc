#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <shoal/engine/channel.h>
#include <shoal/engine/ndarray.h>
#include <shoal/ops/optimizer_spec.h>

namespace shoal {

// A name or an integer. The integer 3 is the same key as "3".
class StoreKey {
 public:
  StoreKey() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  StoreKey(std::string name) : name_(std::move(name)) {}
  StoreKey(const char* name) : name_(name) {}
  StoreKey(int number) : name_(std::to_string(number)) {}
  // NOLINTEND(google-explicit-constructor)

  const std::string& name() const { return name_; }

 private:
  std::string name_;
};

struct KeyInit {
  StoreKey key;
  NDArray value;  // If it is row_sparse, the key is kept as a table.
  float lr_mult = 1;
  float wd_mult = 1;
  // If false the optimizer passes over this key, and a sum replaces its value.
  bool optimize = true;
  // Lets the store keep `value` itself instead of a copy, which makes a pull into it free. The
  // caller then writes to it only by pulling, and reads it only after a pull.
  bool adopt = false;
  // If false this key's pushes are exact, whatever the store's compression.
  bool compress = true;
};

// One key's part in a push, a pull or both.
struct KeyArrays {
  StoreKey key;
  std::vector<NDArray> values;   // To push: one for each device, summed in this order.
  std::vector<NDArray> outputs;  // To pull into.
  int priority = 0;              // Higher is sent first.
};

// Rows of float32 under any 64-bit ids, spread over the servers; see docs/tables.md.
struct TableInit {
  StoreKey key;
  int64_t width = 0;  // Of a row.
  // A row starts uniform within this of 0, and depends only on the seed, the key and its id.
  float init_scale = 0;
  uint64_t seed = 0;
  int64_t admit_after = 1;  // An id gets its row from the push in which it comes this often.
  // On each server; 0 is no limit. Past it the stalest rows are evicted, or else the job fails.
  int64_t budget_bytes = 0;
  bool evict = false;
  float lr_mult = 1;
  float wd_mult = 1;
  Engine* engine = nullptr;  // If null, that of the store's arrays, or else the default.
};

// One device's part in a push or a pull of a table's rows.
struct KeyRows {
  StoreKey key;
  NDArray ids;   // Of int64, in any shape. They may repeat.
  NDArray rows;  // One for each id: gradients to push, or to be pulled into.
};

// What a pull gives for an id without a row. It never adds one.
enum class UnseenRows {
  kInitial,  // For training: what the row would start as, if the next push would admit it.
  kZero,     // For prediction.
};

// docs/kvstore.md says which types take which of these.
struct StoreOptions {
  // For the asynchronous types: the most pushes by which one worker may lead another.
  std::optional<int> staleness;
  // Of gradients on their way to servers: "bf16", "fp16", "2bit[:THRESHOLD]" or "topk[:SHARE]".
  std::string compression;
  int num_gpus = 0;  // That this worker uses. Only "auto" reads it.
};

// Queues the work that updates `stored` in place from the sum of a key's pushes.
using UpdateFunction =
    std::function<void(const std::string& key, const NDArray& sum, const NDArray& stored)>;

// Values shared by the devices and workers of a job. Every worker makes the same calls in the same
// order, apart from pulls. Push, Pull and PushPull only queue work on the arrays' engine: a failure
// surfaces at the next wait on an output, or at the next blocking call here. Use it from one
// thread.
class KVStore {
 public:
  // "auto", or a type of docs/kvstore.md, such as "local", "dist_sync" or "nccl". Blocks until it
  // has joined the job that this process was started in.
  static std::unique_ptr<KVStore> Create(const std::string& type, const StoreOptions& options = {});

  // Without Close, the rest of the job takes this worker to have failed.
  virtual ~KVStore() = default;

  virtual std::string type() const = 0;
  virtual int rank() const = 0;
  virtual int num_workers() const = 0;

  // Once for each key; rank 0's value wins. Blocks until every worker has called it. List keys
  // front layer first, and many at once: neighbours share messages.
  virtual void Init(const std::vector<KeyInit>& keys) = 0;
  // Init with each key's one value, and then Pull into its outputs.
  virtual void Broadcast(const std::vector<KeyArrays>& keys) = 0;

  // From now on a sum is a gradient that updates the value, instead of replacing it. A second
  // call starts the optimizer's state afresh. Blocks.
  virtual void SetOptimizer(const OptimizerSpec& optimizer) = 0;
  // Replaces some of the optimizer's settings, such as "lr" or its schedule, and keeps its state
  // and its count of steps. Blocks. They hold for every key from its next push on.
  virtual void AdjustOptimizer(const Attributes& settings) = 0;
  // Instead of an optimizer. Code never travels, so each worker keeps the values and calls `update`
  // itself, from within its pushes: it must give the same result on every worker.
  virtual void SetUpdater(UpdateFunction update) = 0;

  // Sums each key's values over devices, then over workers: on servers, in rank order. The first
  // push to "nccl" blocks until every worker has made it. The asynchronous types sum only over
  // devices, unless the key is not optimised, and their workers may push unequally often.
  virtual void Push(const std::vector<KeyArrays>& keys) = 0;
  // Gives each key's value after this worker's earlier pushes have taken effect.
  virtual void Pull(const std::vector<KeyArrays>& keys) = 0;
  virtual void PushPull(const std::vector<KeyArrays>& keys) = 0;

  // As Init. Tables are on the servers, even where the dense keys go by allreduce.
  virtual void InitTables(const std::vector<TableInit>& tables) = 0;
  // These only queue work. A push sums all the entries of a table, and the optimizer updates only
  // their rows. Push and pull together take one round trip.
  virtual void PushPullRows(const std::vector<KeyRows>& pushes,
                            const std::vector<KeyRows>& pulls) = 0;
  void PushRows(const std::vector<KeyRows>& pushes) { PushPullRows(pushes, {}); }
  virtual void PullRows(const std::vector<KeyRows>& pulls, UnseenRows unseen) = 0;
  void PullRows(const std::vector<KeyRows>& pulls) { PullRows(pulls, UnseenRows::kInitial); }
  // MXNet's row_sparse_pull: each `rows` is a row_sparse array of the key's shape, and gets just
  // those rows. It waits for the ids, which may be of any type that holds them exactly.
  virtual void RowSparsePull(const std::vector<KeyRows>& pulls) = 0;
  // Of a table, on all servers. Blocks, and need not be called by other workers.
  virtual int64_t CountRows(const StoreKey& key) = 0;

  // Blocks until every worker has called it, and returns the sums of their numbers.
  virtual std::vector<double> SumOverWorkers(const std::vector<double>& numbers) = 0;
  void Barrier() { SumOverWorkers({}); }

  // Blocks until queued work is done, and leaves the job in good order.
  virtual void Close() = 0;
  // Ends the job as failed. Its other processes show `reason`, unless another failure came first.
  virtual void Abort(const std::string& /*reason*/) {}
};

struct ChannelOptions {
  // Arrays between two GPUs go by NCCL. Its transfers block each other, so all workers must queue
  // theirs in one order, as a SplitExecutor does.
  bool nccl = false;
};

// Instead of a KVStore, for a model that is split over the workers. Blocks until it has joined the
// job that this process was started in.
std::unique_ptr<Channel> ConnectWorkers(const ChannelOptions& options = {});

}  // namespace shoal
