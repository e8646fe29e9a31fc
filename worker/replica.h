#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <shoal/engine/channel.h>

#include "data/batch_loader.h"
#include "worker/executor_group.h"
#include "worker/report.h"
#include "worker/split_plan.h"
#include "worker/weights.h"

namespace shoal {

// The copy of a model that this worker trains, alone or with others that hold other parts of it.
// Those all make the same calls with the same batches.
class Replica {
 public:
  virtual ~Replica() = default;

  // For each copy of the weights in this worker.
  virtual std::vector<BindArrays> arrays() const = 0;
  // Of each device that scales its losses.
  virtual std::vector<NDArray> loss_scales() const { return {}; }

  // These only queue work, and return the batch's score for ReadScore. Train leaves the samples'
  // summed gradients, or zeros.
  virtual NDArray Train(const Batch& batch, uint64_t seed, int64_t step) = 0;
  virtual NDArray Evaluate(const Batch& batch, uint64_t seed) = 0;

  // Both block. The job's first worker fetches each of ListWeights in turn, and the others lend.
  virtual NDArray FetchWeight(const std::string& name) = 0;
  virtual void LendWeights() {}

  // For a model with tables, whose files lie beside those of its weights. All workers call these.
  virtual void LoadTables(const std::filesystem::path& /*params*/) {}
  virtual void SaveTables(const std::filesystem::path& /*params*/) {}
  // Adds what scores do not tell of the epoch that has ended.
  virtual void Summarize(Report& /*report*/) {}
};

// The model and the channel must outlive them. A split one uses no `options.contexts`.
std::unique_ptr<Replica> MakeWholeReplica(const Model& model, const GroupOptions& options,
                                          int64_t top_k, Engine& engine);
std::unique_ptr<Replica> MakeSplitReplica(const Model& model, const GroupOptions& options,
                                          int64_t top_k, Engine& engine, const Layout& layout,
                                          Channel& channel);

}  // namespace shoal
