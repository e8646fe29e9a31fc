#include "worker/replica.h"
#include "worker/score.h"

namespace shoal {
namespace {

class WholeReplica final : public Replica {
 public:
  WholeReplica(const Model& model, const GroupOptions& options, int64_t top_k, Engine& engine)
      : group_(model, options, engine), top_k_(top_k) {}

  std::vector<BindArrays> arrays() const override {
    std::vector<BindArrays> copies;
    for (const Executor* executor : group_.executors()) copies.push_back(ArraysOf(*executor));
    return copies;
  }

  std::vector<NDArray> loss_scales() const override {
    std::vector<NDArray> scales;
    for (const Executor* executor : group_.executors()) {
      if (!executor->loss_scale().is_null()) scales.push_back(executor->loss_scale());
    }
    return scales;
  }

  NDArray Train(const Batch& batch, uint64_t seed, int64_t step) override {
    return ScoreOf(group_.Train(batch, seed, step), batch);
  }
  NDArray Evaluate(const Batch& batch, uint64_t seed) override {
    return ScoreOf(group_.Evaluate(batch, seed), batch);
  }

  NDArray FetchWeight(const std::string& name) override {
    const Executor& first = *group_.executors().front();
    return (first.aux_dict().contains(name) ? first.aux_dict() : first.arg_dict()).at(name);
  }

 private:
  NDArray ScoreOf(const NDArray& probabilities, const Batch& batch) const {
    NDArray score = MakeZeroScore(probabilities.engine());
    QueueScoring(probabilities, batch.labels, top_k_, score);
    return score;
  }

  ExecutorGroup group_;
  int64_t top_k_;
};

}  // namespace

std::unique_ptr<Replica> MakeWholeReplica(const Model& model, const GroupOptions& options,
                                          int64_t top_k, Engine& engine) {
  return std::make_unique<WholeReplica>(model, options, top_k, engine);
}

}  // namespace shoal
