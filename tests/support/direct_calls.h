#pragma once

#include <shoal/graph/autograd.h>
#include <shoal/graph/imperative.h>

#include "engine/storage.h"
#include "graph/call.h"
#include "graph/graph.h"
#include "support/bound_symbol.h"

namespace shoal::test {

inline NDArray ArrayOf(const Values& values, const Shape& shape = {}, Context ctx = {}) {
  NDArray array(shape.ndim() > 0 ? shape : Shape{std::ssize(values)}, ctx);
  array.CopyFrom(values);
  return array;
}

inline NDArray CopyOf(const NDArray& array, Context ctx = {}) {
  return ArrayOf(array.ToVector(), array.shape(), ctx);
}

// Of arrays on the host, once the default engine is idle.
inline int64_t UsedBytes() {
  Engine::Default().WaitForAll();
  return GetPoolStats(Context::Cpu()).used_bytes;
}

// A symbol run as direct calls, on copies of the arrays of an executor that has not run yet.
class DirectCalls {
 public:
  DirectCalls(const Symbol& symbol, const BoundSymbol& like, Context ctx = {}) : graph_(symbol) {
    for (const auto& [name, array] : like.executor.arg_dict()) arrays[name] = CopyOf(array, ctx);
    for (const auto& [name, array] : like.executor.aux_dict()) {
      arrays[name] = aux_states_[name] = CopyOf(array, ctx);
    }
    for (const auto& [name, array] : like.executor.grad_dict()) {
      gradients_[name] = CopyOf(array, ctx);
    }
    for (const NDArray& head : like.heads) heads.push_back(CopyOf(head, ctx));
  }

  void MarkVariables(OpRequest request = OpRequest::kWrite) const {
    for (const auto& [name, gradient] : gradients_) {
      autograd::MarkVariable(arrays.at(name), gradient, request);
    }
  }

  // May replace a call's inputs, and give it outputs.
  using Rearrange = std::function<void(std::vector<NDArray>& inputs, CallOptions& options)>;

  // In the thread's modes, and with the random numbers of BoundSymbol::Forward.
  void Forward(const Rearrange& rearrange = {}) {
    std::vector<NDArray> values(graph_.values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if (graph_.values[i].is_variable) values[i] = arrays.at(graph_.values[i].name);
    }
    for (const Graph::Op& op : graph_.ops) {
      std::vector<NDArray> inputs;
      for (const auto* list : {&op.inputs, &op.aux_states}) {
        for (const int value : *list) inputs.push_back(values[value]);
      }
      CallOptions options{.name = op.name};
      if (rearrange) rearrange(inputs, options);
      SetNextDraw({.seed = 7, .node = op.id});
      const std::vector<NDArray> results =
          InvokeAll(op.type, inputs, op.property->GetParams(), options);
      for (size_t i = 0; i < results.size(); ++i) values[op.outputs[i]] = results[i];
    }
    outputs.clear();
    for (const int value : graph_.outputs) outputs.push_back(values[value]);
  }

  void ForwardBackward() {
    const auto scope = autograd::Record();
    Forward();
    autograd::Backward(outputs, {.head_gradients = heads});
  }

  void ExpectResultsOf(const BoundSymbol& oracle, double tolerance = 1e-5) const {
    std::map<std::string, Values> results;
    for (const NDArray& output : outputs) {
      results["output " + std::to_string(results.size())] = output.ToVector();
    }
    for (const auto& [name, array] : gradients_) results["gradient of " + name] = array.ToVector();
    for (const auto& [name, array] : aux_states_) results[name] = array.ToVector();
    for (const auto& [name, values] : oracle.Results()) {
      EXPECT_TRUE(AllClose(results.at(name), values, tolerance)) << name;
    }
  }

  ArrayMap arrays;  // The arguments and the auxiliary states.
  std::vector<NDArray> heads;
  std::vector<NDArray> outputs;

 private:
  Graph graph_;
  ArrayMap gradients_;
  ArrayMap aux_states_;
};

}  // namespace shoal::test
