#include "worker/predictor.h"

#include <algorithm>
#include <optional>

#include <shoal/graph/split_executor.h>

#include "graph/call.h"
#include "graph/rewrite.h"
#include "kvstore/origin.h"
#include "worker/planning.h"
#include "worker/weights.h"

namespace shoal {
namespace {

BindInputs InputsOf(const Model& model, int64_t rows, Engine& engine) {
  return {.shapes = model.InputShapes(rows), .request = OpRequest::kNull, .engine = &engine};
}

class WholePredictor final : public Predictor {
 public:
  WholePredictor(const PredictOptions& options, const Model& model, int64_t batch_size)
      : model_(model),
        options_(BindOptionsOf(options.devices)),
        executor_(BindFolded(options.params, batch_size)) {
    options_.shared_exec = &executor_;
  }

  NDArray Input(int64_t rows) override {
    if (rows != executor_.arg_dict().at(model_.data_name()).shape()[0]) {
      executor_ = Executor::SimpleBind(folded_, InputsOf(model_, rows, *engine_), options_);
    }
    return executor_.arg_dict().at(model_.data_name());
  }

  std::vector<NDArray> Run() override {
    executor_.Forward(false);
    return executor_.outputs();
  }

 private:
  Executor BindFolded(const std::string& params, int64_t rows) {
    ArrayMap values;
    for (const auto& [name, shape, dtype] : DescribeWeights(model_)) {
      values[name] = NDArray(shape, Context::Cpu(), dtype, *engine_);
    }
    LoadWeights(model_, params, {.arguments = values});
    folded_ = FoldBatchNorm(model_.symbol(), values);
    const TypeMap types = ByName(folded_.ListArguments(), folded_.InferType({}).arguments);
    for (const auto& [name, shape] : model_.InputShapes(rows)) {
      (values[name] = NDArray(shape, options_.ctx, types.at(name), *engine_)).SetZero();
    }
    BindArrays arrays;
    for (const auto& [name, array] : values) {
      (types.contains(name) ? arrays.arguments : arrays.aux_states)[name] =
          OnContext(array, options_.ctx);
    }
    return {folded_, std::move(arrays), options_};
  }

  const Model& model_;
  std::unique_ptr<Engine> engine_ = Engine::Create();
  BindOptions options_;
  Symbol folded_;
  Executor executor_;
};

class SplitPredictor final : public Predictor {
 public:
  SplitPredictor(const PredictOptions& options, const Model& model, int64_t batch_size,
                 PlaceWishes wishes)
      : model_(model),
        engine_(Engine::Create(
            {.cpu_threads = std::max(1, CpuThreadsOfRank() / std::max(1, wishes.CountCpus()))})),
        mesh_(/*uses_nccl=*/false) {
    wishes.replica_size = mesh_.num_workers();
    const SplitTask task{.model = model,
                         .wishes = std::move(wishes),
                         .global_rows = batch_size,
                         .devices = ContextsOf(options.devices, 1),
                         .bind = BindOptionsOf(options.devices),
                         .engine = *engine_};
    const Layout layout = PlanSplit(task, mesh_, options.split.save_plan).layout;
    if (options.split.dry_run) return;
    executor_.emplace(model.symbol(), InputsOf(model, batch_size, *engine_),
                      SplitOptions{layout.places, &mesh_, task.bind});
    LoadWeights(model, options.params, ArraysOf(*executor_));
    for (const std::string& name : model.symbol().ListOutputs()) {
      places_.push_back(executor_->PlaceOf(name));
    }
  }

  bool leads() const override { return mesh_.rank() == 0; }

  NDArray Input(int64_t rows) override {
    if (rows != std::exchange(rows_, rows)) Allocate();
    return batch_.inputs.at(model_.data_name());
  }

  std::vector<NDArray> Run() override {
    std::vector<NDArray> outputs = executor_->Forward(batch_, /*is_train=*/false);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (places_[i].rank == 0) continue;
      if (places_[i].rank == mesh_.rank()) mesh_.Send(outputs[i], {0});
      if (leads()) mesh_.Receive(outputs[i] = received_[i], places_[i]);
    }
    return outputs;
  }

  void Close() override { mesh_.Close(); }

 private:
  void Allocate() {
    const Symbol& symbol = model_.symbol();
    const Inferred<DType> types = symbol.InferType({});
    const TypeMap input_types = ByName(symbol.ListArguments(), types.arguments);
    for (const auto& [name, shape] : model_.InputShapes(rows_)) {
      (batch_.inputs[name] = NDArray(shape, {}, input_types.at(name), *engine_)).SetZero();
    }
    received_.clear();
    for (const Shape& shape : model_.OutputShapes(rows_)) {
      received_.emplace_back(shape, Context::Cpu(), types.outputs[received_.size()], *engine_);
    }
  }

  const Model& model_;
  std::unique_ptr<Engine> engine_;
  Mesh mesh_;
  std::optional<SplitExecutor> executor_;
  std::vector<Place> places_;  // Of the outputs.
  int64_t rows_ = 0;
  MicroBatch batch_;
  std::vector<NDArray> received_;
};

}  // namespace

std::unique_ptr<Predictor> Predictor::Create(const PredictOptions& options, const Model& model,
                                             int64_t batch_size) {
  if (!options.split.given()) return std::make_unique<WholePredictor>(options, model, batch_size);
  auto split =
      std::make_unique<SplitPredictor>(options, model, batch_size, PlaceWishes::Of(options.split));
  if (!options.split.dry_run) return split;
  split->Close();
  return nullptr;
}

}  // namespace shoal
