#pragma once

#include <shoal/graph/split_executor.h>

#include "support/groups.h"

namespace shoal::test {

inline void CopyWorkerArrays(const Executor& whole, const SplitExecutor& split) {
  for (const auto& [name, array] : split.arg_dict()) whole.arg_dict().at(name).CopyTo(array);
  for (const auto& [name, array] : split.grad_dict()) whole.grad_dict().at(name).CopyTo(array);
  for (const auto& [name, array] : split.aux_dict()) whole.aux_dict().at(name).CopyTo(array);
}

inline void ExpectSameWorkerArrays(const Executor& whole, const SplitExecutor& split,
                                   double tolerance) {
  for (const auto& [name, array] : split.grad_dict()) {
    EXPECT_TRUE(AllClose(array.ToVector(), whole.grad_dict().at(name).ToVector(), tolerance))
        << name;
  }
  for (const auto& [name, array] : split.aux_dict()) {
    EXPECT_TRUE(AllClose(array.ToVector(), whole.aux_dict().at(name).ToVector(), tolerance))
        << name;
  }
}

// Two passes of a random graph, spread at random over `places`, give this worker's part of what
// they give in one executor. Every worker calls it alike.
inline void ExpectOneProcessesResults(uint32_t seed, const std::vector<Place>& places,
                                      Channel* channel, const BindOptions& bind, double tolerance) {
  SCOPED_TRACE(StrCat("seed ", seed));
  const RandomGraph graph(seed);
  const OpRequest request = seed % 2 == 0 ? OpRequest::kWrite : OpRequest::kAdd;
  BoundSymbol whole(graph.symbol, graph.shapes, {.optimize = bind.optimize}, request);
  const Symbol symbol = WithRandomGroups(graph, {"0", "1", "2", "3", "4"}, seed);
  SplitOptions options{.channel = channel, .bind = bind};
  for (const std::string& group : ListGroups(symbol)) {
    options.group_to_ctx[group] = places[std::stoi(group) % places.size()];
  }
  BindInputs inputs{.request = request};
  MicroBatch batch{.position = {.seed = 7}};
  for (const auto& [name, array] : whole.executor.arg_dict()) {
    if (whole.executor.grad_dict().contains(name)) continue;
    inputs.shapes[name] = array.shape();
    batch.inputs[name] = array;
  }
  SplitExecutor split(symbol, inputs, options);
  CopyWorkerArrays(whole.executor, split);

  const int rank = channel != nullptr ? channel->rank() : 0;
  for (const auto& [name, array] : whole.executor.grad_dict()) {
    EXPECT_EQ(split.grad_dict().contains(name), split.PlaceOf(name).rank == rank) << name;
  }
  std::vector<NDArray> outputs;
  for (int pass = 0; pass < 2; ++pass) {
    whole.ForwardBackward();
    outputs = split.Forward(batch, true);
    split.Backward(whole.heads);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    ASSERT_EQ(outputs[i].is_null(), split.PlaceOf(symbol.ListOutputs()[i]).rank != rank);
    if (outputs[i].is_null()) continue;
    EXPECT_TRUE(AllClose(outputs[i].ToVector(), whole.executor.outputs()[i].ToVector(), tolerance))
        << "output " << i;
  }
  ExpectSameWorkerArrays(whole.executor, split, tolerance);
}

// Groups a, b, a, c in a row, with a skip from the first to the last, and one weight in all four.
inline Symbol CycleWithSharedWeight() {
  const Symbol weight = Symbol::Variable("shared_weight");
  const auto layer = [&](const Symbol& input, const std::string& name, const char* group) {
    const Symbol dense = Symbol::Apply("FullyConnected", name, {input, weight},
                                       {{"num_hidden", "6"}, {"ctx_group", group}});
    const Symbol normal = Symbol::Apply("BatchNorm", name + "_norm", {dense});
    return Symbol::Apply("Dropout", name + "_drop", {normal}, {{"p", "0.2"}});
  };
  const Symbol first = layer(Symbol::Variable("data"), "first", "a");
  const Symbol last = layer(layer(layer(first, "second", "b"), "third", "a"), "last", "c");
  return Symbol::Apply("SoftmaxOutput", "softmax",
                       {Symbol::Apply("elemwise_add", "sum", {last, first})});
}

// Micro-batches of unequal sizes through a pipeline give what they add up to in one executor.
inline void ExpectPipelineToAccumulate(const std::vector<Place>& places, Channel* channel,
                                       int count) {
  const Symbol symbol = CycleWithSharedWeight();
  const auto shapes = [](int64_t rows) {
    return ShapeMap{{"data", {rows, 6}}, {"softmax_label", {rows}}};
  };
  BoundSymbol whole(symbol, shapes(5), {}, OpRequest::kAdd);
  SplitExecutor split(symbol, {.shapes = shapes(5)},
                      {{{"a", places[0]}, {"b", places[1]}, {"c", places.back()}}, channel});
  CopyWorkerArrays(whole.executor, split);
  for (uint64_t step = 0; step < 2; ++step) {
    for (const auto& entry : whole.executor.grad_dict()) entry.second.SetZero();
    std::vector<MicroBatch> batches;
    std::vector<Values> expected;
    for (int micro = 0; micro < count; ++micro) {
      const ShapeMap own = shapes(5 - micro % 2);
      const BoundSymbol source(symbol, own, {}, OpRequest::kWrite, micro + 2);
      Executor part = whole.executor.Reshape(own);
      MicroBatch& batch = batches.emplace_back(MicroBatch{.position = {1, step, 5UL * micro}});
      for (const auto& [name, shape] : own) {
        (batch.inputs[name] = source.executor.arg_dict().at(name)).CopyTo(part.arg_dict().at(name));
      }
      part.SetRandomPosition(batch.position);
      part.Forward(true);
      part.Backward();
      expected.push_back(part.outputs()[0].ToVector());
    }
    std::map<size_t, NDArray> outputs;
    split.Pipeline(batches, true, [&](size_t micro, size_t /*index*/, const NDArray& output) {
      output.CopyTo(outputs[micro] = NDArray(output.shape()));
    });
    for (const auto& [micro, output] : outputs) {
      EXPECT_TRUE(AllClose(output.ToVector(), expected[micro], 1e-5)) << "micro-batch " << micro;
    }
    ExpectSameWorkerArrays(whole.executor, split, 1e-5);
  }
}

}  // namespace shoal::test
