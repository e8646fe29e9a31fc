#include <algorithm>

#include <shoal/graph/split_executor.h>

#include "worker/replica.h"
#include "worker/score.h"

namespace shoal {
namespace {

class SplitReplica final : public Replica {
 public:
  SplitReplica(const Model& model, const GroupOptions& options, int64_t top_k, Engine& engine,
               const Layout& layout, Channel& channel)
      : model_(model),
        micro_batches_(options.micro_batches),
        top_k_(top_k),
        num_classes_(CountClasses(model)),
        engine_(engine),
        channel_(channel),
        ranks_{channel.rank() - channel.rank() % layout.replica_size, 0},
        executor_(model.symbol(),
                  {.shapes = model.InputShapes(1),
                   .frozen = model.tuning().frozen_weights,
                   .engine = &engine},
                  {layout.PlacesAround(channel.rank()), &channel, options.bind}),
        scorer_(executor_.PlaceOf(model.symbol().ListOutputs().front()).rank) {
    ranks_.end = ranks_.begin + layout.replica_size;
    for (const ArrayInfo& weight : DescribeWeights(model)) weights_[weight.name] = weight;
  }

  std::vector<BindArrays> arrays() const override { return {ArraysOf(executor_)}; }

  NDArray Train(const Batch& batch, uint64_t seed, int64_t step) override {
    if (batch.rows() == 0) {
      for (const auto& entry : executor_.grad_dict()) entry.second.SetZero();
    }
    return Run(batch, /*is_train=*/true, {.seed = seed, .step = static_cast<uint64_t>(step)});
  }
  NDArray Evaluate(const Batch& batch, uint64_t seed) override {
    return Run(batch, /*is_train=*/false, {.seed = seed});
  }

  NDArray FetchWeight(const std::string& name) override {
    const Place place = executor_.PlaceOf(name);
    if (place.rank == channel_.rank()) return Own(name);
    const ArrayInfo& weight = weights_.at(name);
    NDArray array(weight.shape, Context::Cpu(), weight.dtype, engine_);
    channel_.Send(MakeCue(), {place.rank});
    channel_.Receive(array, place);
    return array;
  }

  // Each on its cue, because the first worker keeps whatever comes early.
  void LendWeights() override {
    if (ranks_.begin != 0) return;
    for (const std::string& name : ListWeights(model_)) {
      if (executor_.PlaceOf(name).rank != channel_.rank()) continue;
      const NDArray cue = MakeCue();
      channel_.Receive(cue, {0});
      cue.WaitToRead();
      channel_.Send(Own(name), {0});
    }
  }

 private:
  NDArray MakeCue() const {
    NDArray cue({1}, Context::Cpu(), DType::kUint8, engine_);
    cue.SetZero();
    return cue;
  }

  const NDArray& Own(const std::string& name) const {
    const ArrayMap& states = executor_.aux_dict();
    return (states.contains(name) ? states : executor_.arg_dict()).at(name);
  }

  MicroBatch MicroBatchOf(const Batch& part, RandomPosition position) {
    const auto [found, is_new] = input_shapes_.try_emplace({part.rows(), part.length});
    if (is_new) found->second = model_.InputShapes(part.rows(), part.length);
    position.first_sample = part.first_sample;
    MicroBatch micro{.position = position};
    for (const auto& [name, shape] : found->second) {
      micro.inputs[name] = (name == model_.data_name() ? part.data : part.labels).Reshape(shape);
    }
    return micro;
  }

  NDArray Run(const Batch& batch, bool is_train, RandomPosition position) {
    std::vector<Batch> parts;
    std::vector<MicroBatch> micro_batches;
    for (int micro = 0; micro < std::min<int64_t>(micro_batches_, batch.rows()); ++micro) {
      parts.push_back(batch.Slice(SplitEvenly(batch.rows(), micro_batches_, micro)));
      micro_batches.push_back(MicroBatchOf(parts.back(), position));
    }
    NDArray score = MakeZeroScore(engine_);
    if (parts.empty()) return score;
    executor_.Pipeline(micro_batches, is_train, [&](size_t micro, size_t index, NDArray output) {
      if (index != 0) return;
      if (output.ctx().is_gpu()) {
        const NDArray on_host(output.shape(), Context::Pinned(output.ctx().id), output.dtype(),
                              engine_);
        output.CopyTo(on_host);
        output = on_host;
      }
      const NDArray& labels = parts[micro].labels;
      QueueScoring(output.Reshape({labels.size(), num_classes_}), labels, top_k_, score);
    });
    // Every worker then sees a loss that is not finite, and none runs far ahead.
    for (int rank = ranks_.begin; rank < ranks_.end; ++rank) {
      if (rank == scorer_) continue;
      if (channel_.rank() == scorer_) channel_.Send(score, {rank});
      if (channel_.rank() == rank) channel_.Receive(score, {scorer_});
    }
    return score;
  }

  const Model& model_;
  int micro_batches_;
  int64_t top_k_;
  int64_t num_classes_;
  Engine& engine_;
  Channel& channel_;
  Range ranks_;  // Of this replica's workers.
  SplitExecutor executor_;
  int scorer_;  // The one that computes the first output.
  std::map<std::string, ArrayInfo> weights_;
  std::map<std::pair<int64_t, int64_t>, ShapeMap> input_shapes_;  // By rows and length.
};

}  // namespace

std::unique_ptr<Replica> MakeSplitReplica(const Model& model, const GroupOptions& options,
                                          int64_t top_k, Engine& engine, const Layout& layout,
                                          Channel& channel) {
  return std::make_unique<SplitReplica>(model, options, top_k, engine, layout, channel);
}

}  // namespace shoal
