#include "graph/call.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include <shoal/graph/autograd.h>

#include "engine/array_trace.h"
#include "graph/call_task.h"

namespace shoal {
namespace {

// The last node that RandomStream can tell apart, so that no executor draws the same numbers.
constexpr uint32_t kDirectNode = (1U << 28U) - 1;

std::mutex draw_mutex;
RandomDraw next_draw = {.node = kDirectNode};

RandomDraw TakeDraw() {
  const std::lock_guard lock(draw_mutex);
  const RandomDraw draw = next_draw;
  if (++next_draw.step == 0) --next_draw.node;
  return draw;
}

// The array that decides the call's context and engine, or null.
const NDArray* LeadingArray(const CallRequest& request) {
  if (!request.inputs.empty()) return &request.inputs.front();
  const std::vector<NDArray>& outputs = request.options.outputs;
  const auto found = std::ranges::find(outputs, false, &NDArray::is_null);
  return found == outputs.end() ? nullptr : &*found;
}

void CheckPlaces(const CallRequest& request, const CallPlan& plan) {
  const auto check = [&plan](const std::string& name, const NDArray& array, bool may_be_copied,
                             const char* remedy) {
    Require(&array.engine() == &plan.engine, name, " belongs to another engine than the call");
    Require(may_be_copied || array.ctx() == plan.ctx, name, " is on ", array.ctx(),
            " but the call runs on ", plan.ctx, remedy);
  };
  for (int i = 0; i < std::ssize(request.inputs); ++i) {
    const bool is_argument = i < plan.arguments();
    check(plan.input_names[i], request.inputs[i], is_argument && request.options.ctx,
          is_argument ? "; set CallOptions::ctx to have it copied" : "");
  }
  const std::vector<NDArray>& outputs = request.options.outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].is_null()) check(plan.output_names[i], outputs[i], false, "");
  }
}

bool Overlap(const NDArray& a, const NDArray& b) {
  return !a.is_null() && !b.is_null() && a.var() == b.var() &&
         a.bytes() < b.bytes() + b.size_bytes() && b.bytes() < a.bytes() + a.size_bytes();
}

void RequireWritable(const NDArray& array) {
  if (const auto trace = ArrayTrace::Of(array)) trace->RequireWritable(array);
}

// What the call writes must be writable and apart, except that an output may be an argument.
void CheckWrites(const CallPlan& plan, const std::vector<NDArray>& inputs,
                 const std::vector<NDArray>& outputs) {
  constexpr const char* kShared = " share memory, and the call writes to it";
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_null()) continue;
    RequireWritable(outputs[i]);
    for (size_t j = 0; j < i; ++j) {
      Require(!Overlap(outputs[i], outputs[j]), plan.output_names[j], " and ", plan.output_names[i],
              kShared);
    }
  }
  for (size_t aux = plan.arguments(); aux < inputs.size(); ++aux) {
    RequireWritable(inputs[aux]);
    const std::string& name = plan.input_names[aux];
    for (size_t i = 0; i < aux; ++i) {
      Require(!Overlap(inputs[aux], inputs[i]), plan.input_names[i], " and ", name, kShared);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      Require(!Overlap(inputs[aux], outputs[i]), plan.output_names[i], " and ", name, kShared);
    }
  }
}

// How the kernel may write an output straight into `target`, or kNull if it may not.
OpRequest DirectRequest(const CallPlan& plan, const std::vector<NDArray>& inputs, int output,
                        const NDArray& target) {
  OpRequest request = OpRequest::kWrite;
  for (int input = 0; input < plan.arguments(); ++input) {
    if (!Overlap(inputs[input], target)) continue;
    const bool same = inputs[input].bytes() == target.bytes() &&
                      inputs[input].size_bytes() == target.size_bytes();
    const auto allows = [&](InplacePair pair) {
      return pair.operand == input && pair.result == output;
    };
    if (!same || std::ranges::none_of(plan.property->ForwardInplaceOption(), allows)) {
      return OpRequest::kNull;
    }
    request = OpRequest::kWriteInplace;
  }
  return request;
}

}  // namespace

void SetNextDraw(const RandomDraw& draw) {
  const std::lock_guard lock(draw_mutex);
  next_draw = draw;
}

void SeedRandom(uint64_t seed) { SetNextDraw({.seed = seed, .node = kDirectNode}); }

std::string Call::Label() const { return CallLabel(plan->type, name); }

Call PrepareCall(const CallRequest& request, std::vector<bool> needs_gradient) {
  const CallOptions& options = request.options;
  const NDArray* lead = LeadingArray(request);
  Engine* engine = options.engine;
  if (engine == nullptr) engine = lead != nullptr ? &lead->engine() : &Engine::Default();
  std::shared_ptr<const CallPlan> plan =
      CallPlan::For({.type = request.type,
                     .settings = request.settings,
                     .inputs = request.inputs,
                     .given_outputs = options.outputs,
                     .needs_gradient = std::move(needs_gradient),
                     .ctx = options.ctx.value_or(lead != nullptr ? lead->ctx() : Context::Cpu()),
                     .engine = *engine});
  CheckPlaces(request, *plan);
  Require(!request.single_output || plan->visible_outputs == 1, "it has ", plan->visible_outputs,
          " outputs; call InvokeAll");
  const RandomDraw draw = plan->is_random ? TakeDraw() : RandomDraw();
  return {std::move(plan), options.name, autograd::IsTraining(), draw};
}

std::vector<NDArray> FetchInputs(const Call& call, std::vector<NDArray> inputs) {
  for (NDArray& input : inputs) {
    if (input.ctx() != call.plan->ctx) input = OnContext(input, call.plan->ctx);
  }
  return inputs;
}

std::vector<NDArray> RunForward(const Call& call, const std::shared_ptr<CallKernel>& kernel,
                                const std::vector<NDArray>& inputs,
                                const std::vector<NDArray>& given_outputs) {
  const CallPlan& plan = *call.plan;
  CheckWrites(plan, inputs, given_outputs);
  KernelOperands operands;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    (i < plan.arguments() ? operands.inputs : operands.aux_states).push_back({inputs[i]});
  }
  std::vector<NDArray> outputs = given_outputs;
  outputs.resize(plan.output_names.size());
  std::vector<std::pair<NDArray, NDArray>> late_copies;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (outputs[i].is_null()) {
      outputs[i] = plan.Allocate(plan.setup.outputs[i]);
      operands.outputs.push_back({outputs[i], OpRequest::kWrite});
    } else if (const OpRequest request = DirectRequest(plan, inputs, i, outputs[i]);
               request != OpRequest::kNull) {
      operands.outputs.push_back({outputs[i], request});
    } else {
      late_copies.emplace_back(plan.Allocate(plan.setup.outputs[i]), outputs[i]);
      operands.outputs.push_back({late_copies.back().first, OpRequest::kWrite});
    }
  }
  PushKernel(call, kernel, KernelPass::kForward, std::move(operands));
  for (const auto& [staged, target] : late_copies) staged.CopyTo(target);
  return outputs;
}

std::vector<NDArray> RunPlainCall(const CallRequest& request) {
  const Call call = PrepareCall(request);
  std::vector<NDArray> outputs = RunForward(
      call, call.plan->Kernel(), FetchInputs(call, request.inputs), request.options.outputs);
  outputs.resize(call.plan->visible_outputs);
  return outputs;
}

NDArray WindowOf(const NDArray& array, int64_t offset, const Shape& shape) {
  if (shape == array.shape()) return array;
  return array.Reshape({array.size()}).Slice(offset, offset + shape.size()).Reshape(shape);
}

}  // namespace shoal
