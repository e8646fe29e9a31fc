#include <algorithm>
#include <unordered_set>
#include <utility>

#include "graph/naming.h"
#include "graph/plan.h"
#include "ops/batch_norm.h"
#include "ops/copy.h"
#include "ops/params_of.h"

namespace shoal {
namespace {

using Home = Plan::Buffer::Home;

template <class T>
bool Contains(const std::vector<T>& list, T item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

std::vector<Plan::Operand> OperandsOf(const std::vector<int>& buffers, OpRequest request) {
  std::vector<Plan::Operand> operands;
  operands.reserve(buffers.size());
  for (const int buffer : buffers) operands.push_back({buffer, request});
  return operands;
}

// Of `buffers`, those at `indices`; the rest are left empty.
std::vector<Plan::Operand> Select(const std::vector<int>& buffers,
                                  const std::vector<int>& indices) {
  std::vector<Plan::Operand> operands(buffers.size());
  for (const int index : indices) operands.at(index).buffer = buffers[index];
  return operands;
}

Plan::Step::Kind KindOf(const Graph::Op& op) {
  return op.property->exec_type() == ExecType::kAsync ? Plan::Step::Kind::kAsyncKernel
                                                      : Plan::Step::Kind::kKernel;
}

// Any Forward may update its auxiliary states, but BatchNorm leaves that to Backward.
bool IsRepeatable(const Graph::Op& op) {
  return op.property->exec_type() == ExecType::kSync &&
         (op.aux_states.empty() || ParamsOf<BatchNormParams>(op.property.get()) != nullptr);
}

// A graph's value and its buffer have the same number. Gradients and workspaces come after.
class StepPlanner {
 public:
  StepPlanner(const Graph& graph, const StepOptions& options)
      : graph_(graph), options_(options), gradients_(graph.values.size()) {
    plan_.buffers.reserve(2 * graph.values.size() + 2 * graph.ops.size());
    plan_.steps.reserve(2 * graph.ops.size());
    for (const Graph::Value& value : graph.values) AddBuffer({value.name, value.spec, value.ctx});
    for (const int value : graph.arguments) plan_.buffers[value].home = Home::kArgument;
    for (const int value : graph.aux_states) plan_.buffers[value].home = Home::kAuxState;
    for (const int value : graph.outputs) Pool(value, Home::kOutput);
    if (graph.loss_scale) plan_.buffers[*graph.loss_scale].home = Home::kLossScale;
    plan_.outputs = graph.outputs;
    plan_.node_count = graph.node_count;
  }

  Plan Run() && {
    FindWantedGradients();
    const std::vector<bool> differentiated = FindDifferentiatedOps();
    for (size_t op = 0; op < graph_.ops.size(); ++op)
      AddForward(graph_.ops[op], differentiated[op]);
    plan_.forward_steps = static_cast<int>(plan_.steps.size());

    for (const int output : graph_.outputs) {
      Gradient& head = gradients_[output];
      if (head.wanted) {
        head.buffer = AddGradientBuffer(output);
        head.started = true;
      }
      plan_.head_gradients.push_back(head.buffer);
    }
    for (size_t op = graph_.ops.size(); op-- > 0;) {
      if (differentiated[op]) AddBackward(graph_.ops[op], plan_.steps[op].kernel);
    }
    for (const int argument : graph_.arguments) {
      if (gradients_[argument].wanted) FinishArgumentGradient(argument);
    }
    return std::move(plan_);
  }

 private:
  struct Gradient {
    bool wanted = false;   // It would reach an argument's gradient.
    bool started = false;  // The buffer holds a part of the sum.
    int buffer = Plan::kNone;
    // Parts from other devices. They are added last, so that no other part waits for them.
    std::vector<int> received;
  };

  int AddBuffer(Plan::Buffer buffer) {
    plan_.buffers.push_back(std::move(buffer));
    return static_cast<int>(plan_.buffers.size()) - 1;
  }

  int AddGradientBuffer(int value, Home home = Home::kArena) {
    const Graph::Value& of = graph_.values[value];
    return AddBuffer({of.name, of.spec, of.ctx, home});
  }

  void Pool(int buffer, Home home) {
    plan_.buffers[buffer].home = home;
    plan_.buffers[buffer].slot = static_cast<int>(plan_.pooled.size());
    plan_.pooled.push_back(buffer);
  }

  bool CanHaveGradient(int value) const { return HasGradient(graph_.values[value].spec.dtype); }

  OpRequest RequestFor(int argument) const {
    const auto found = options_.requests.find(graph_.values[argument].name);
    return found == options_.requests.end() ? OpRequest::kNull : found->second;
  }

  bool WantsAny(const std::vector<int>& values) const {
    return std::any_of(values.begin(), values.end(),
                       [this](int value) { return gradients_[value].wanted; });
  }

  void FindWantedGradients() {
    for (const int argument : graph_.arguments) {
      const OpRequest request = RequestFor(argument);
      if (request == OpRequest::kNull) continue;
      Gradient& gradient = gradients_[argument];
      gradient = {.wanted = true, .started = request == OpRequest::kAdd};
      if (request != OpRequest::kWriteInplace) {
        gradient.buffer = AddGradientBuffer(argument, Home::kGradient);
      }
    }
    for (const Graph::Op& op : graph_.ops) {
      if (!WantsAny(op.inputs)) continue;
      for (const int output : op.property->DeclareBackwardDependency().output_grads) {
        gradients_[op.outputs.at(output)].wanted = CanHaveGradient(op.outputs.at(output));
      }
    }
  }

  // Those that a gradient reaches, from an output or a loss, and that can pass it to an argument.
  std::vector<bool> FindDifferentiatedOps() const {
    std::vector<bool> differentiated(graph_.ops.size());
    std::vector<bool> reached(graph_.values.size());
    for (const int output : graph_.outputs) reached[output] = CanHaveGradient(output);
    for (size_t index = graph_.ops.size(); index-- > 0;) {
      const Graph::Op& op = graph_.ops[index];
      const std::vector<int> needed = op.property->DeclareBackwardDependency().output_grads;
      const auto is_reached = [&](int output) -> bool { return reached[op.outputs[output]]; };
      differentiated[index] =
          WantsAny(op.inputs) &&
          (needed.empty() || std::any_of(needed.begin(), needed.end(), is_reached));
      if (!differentiated[index]) continue;
      for (const int input : op.inputs) reached[input] = CanHaveGradient(input);
    }
    return differentiated;
  }

  void UseResources(Plan::Step& step, const std::vector<Resource>& resources,
                    int64_t workspace_bytes) {
    plan_.uses_step_state |= Contains(resources, Resource::kRandom);
    if (workspace_bytes == 0) return;
    Require(Contains(resources, Resource::kTempSpace), step.type, " '", step.name,
            "': its kernel needs a workspace, but it does not request Resource::kTempSpace");
    step.workspace = AddBuffer({"workspace", {{workspace_bytes}, DType::kUint8}, step.ctx});
  }

  void AddTransfer(const Graph::Op& op, const char* purpose, int source, int target) {
    for (const int end : {source, target}) {
      if (plan_.buffers[end].home == Home::kArena) Pool(end, Home::kEdge);
    }
    plan_.steps.push_back({.name = op.name,
                           .type = purpose,
                           .kind = Plan::Step::Kind::kTransfer,
                           .ctx = plan_.buffers[target].ctx,
                           .position = op.position,
                           .inputs = {{source}},
                           .outputs = {{target, OpRequest::kWrite}}});
  }

  // What passes have added is no node of the symbol, and has no names of its own.
  bool IsTapped(const Graph::Op& op) const {
    return options_.stepwise && op.position != Graph::kAfterAllNodes;
  }

  void TapForward(const Graph::Op& op, Plan::Step& step) const {
    const auto tap_inputs = [&](const std::vector<int>& values,
                                const std::vector<std::string>& names) {
      for (size_t slot = 0; slot < values.size(); ++slot) {
        const Graph::Value& value = graph_.values[values[slot]];
        if (value.is_variable) step.taps.push_back({value.name, values[slot], true});
        step.taps.push_back({op.name + "_" + names[slot], values[slot], true});
      }
    };
    tap_inputs(op.inputs, op.property->ListArguments());
    tap_inputs(op.aux_states, op.property->ListAuxiliaryStates());
    for (int slot = 0; slot < op.property->NumVisibleOutputs(); ++slot) {
      step.taps.push_back({graph_.values[op.outputs[slot]].name, op.outputs[slot]});
    }
  }

  static void TapBackward(const Graph::Op& op, Plan::Step& step) {
    const std::vector<std::string> names = op.property->ListArguments();
    for (size_t slot = 0; slot < names.size(); ++slot) {
      const int buffer = step.input_grads[slot].buffer;
      if (buffer != Plan::kNone)
        step.taps.push_back({op.name + "_backward_" + names[slot], buffer});
    }
  }

  void AddForward(const Graph::Op& op, bool differentiated) {
    if (op.is_transfer) return AddTransfer(op, "transfer of", op.inputs[0], op.outputs[0]);
    OperatorSetup setup{.ctx = op.ctx, .deterministic = options_.deterministic};
    const auto specs = [this](const std::vector<int>& buffers, std::vector<TensorSpec>& list) {
      for (const int buffer : buffers) list.push_back(plan_.buffers[buffer].spec);
    };
    specs(op.inputs, setup.inputs);
    specs(op.outputs, setup.outputs);
    specs(op.aux_states, setup.aux_states);
    for (const int input : op.inputs) {
      setup.needs_gradient.push_back(differentiated && gradients_[input].wanted);
    }
    Plan::Step step{.name = op.name,
                    .type = op.type,
                    .kind = KindOf(op),
                    .ctx = op.ctx,
                    .kernel = NamingOperator(op.type, op.name,
                                             [&] { return op.property->CreateOperatorEx(setup); }),
                    .node = op.id,
                    .position = op.position,
                    .is_repeatable = IsRepeatable(op),
                    .inputs = OperandsOf(op.inputs, OpRequest::kNull),
                    .outputs = OperandsOf(op.outputs, OpRequest::kWrite),
                    .aux_states = OperandsOf(op.aux_states, OpRequest::kAdd)};
    Require(step.kernel != nullptr, op.type, " '", op.name, "': it made no kernel for ", op.ctx);
    if (IsTapped(op)) TapForward(op, step);
    UseResources(step, op.property->ForwardResource(), step.kernel->ForwardWorkspaceBytes());
    for (const InplacePair pair : op.property->ForwardInplaceOption()) {
      step.inplace.emplace_back(op.inputs.at(pair.operand), op.outputs.at(pair.result));
    }
    plan_.steps.push_back(std::move(step));
  }

  void AddBackward(const Graph::Op& op, std::shared_ptr<Operator> kernel) {
    if (op.is_transfer) {
      const int part = AddGradientBuffer(op.inputs[0]);
      gradients_[op.inputs[0]].received.push_back(part);
      return AddTransfer(op, "transfer of the gradient of", FinishedGradient(op.outputs[0]), part);
    }
    const BackwardDependency needs = op.property->DeclareBackwardDependency();
    Plan::Step step{.name = op.name,
                    .type = op.type,
                    .kind = KindOf(op),
                    .ctx = op.ctx,
                    .kernel = std::move(kernel),
                    .calls_backward = true,
                    .node = op.id,
                    .inputs = Select(op.inputs, needs.inputs),
                    .outputs = Select(op.outputs, needs.outputs),
                    .aux_states = OperandsOf(op.aux_states, OpRequest::kAdd),
                    .output_grads = std::vector<Plan::Operand>(op.outputs.size()),
                    .input_grads = std::vector<Plan::Operand>(op.inputs.size())};
    for (const int output : needs.output_grads) {
      step.output_grads[output].buffer = FinishedGradient(op.outputs[output]);
    }
    const std::vector<std::pair<int, int>> parts = PlaceInputGradients(op, step);
    if (IsTapped(op)) TapBackward(op, step);
    UseResources(step, op.property->BackwardResource(), step.kernel->BackwardWorkspaceBytes());
    for (const InplacePair pair : op.property->BackwardInplaceOption()) {
      step.inplace.emplace_back(step.output_grads.at(pair.operand).buffer,
                                step.input_grads.at(pair.result).buffer);
    }
    plan_.steps.push_back(std::move(step));
    for (const auto& [sum, part] : parts) AddSum(sum, part);
  }

  // Returns the parts, as (sum, part), that the kernel leaves for later steps to add.
  std::vector<std::pair<int, int>> PlaceInputGradients(const Graph::Op& op, Plan::Step& step) {
    std::vector<std::pair<int, int>> parts;
    std::unordered_set<int> seen;
    for (int slot = 0; slot < std::ssize(op.inputs); ++slot) {
      const int value = op.inputs[slot];
      Gradient& gradient = gradients_[value];
      if (!gradient.wanted) continue;
      if (gradient.buffer == Plan::kNone) gradient.buffer = AddGradientBuffer(value);
      const bool repeated = !seen.insert(value).second;
      if (!std::exchange(gradient.started, true)) {
        step.input_grads[slot] = {gradient.buffer, OpRequest::kWrite};
      } else if (!repeated && !options_.stepwise && step.kernel->AddsGradient(slot)) {
        step.input_grads[slot] = {gradient.buffer, OpRequest::kAdd};
      } else {
        step.input_grads[slot] = {AddGradientBuffer(value), OpRequest::kWrite};
        parts.emplace_back(gradient.buffer, step.input_grads[slot].buffer);
      }
    }
    return parts;
  }

  // The buffer of a gradient to which nothing more will be added: zeros, if nothing was.
  int FinishedGradient(int value) {
    Gradient& gradient = gradients_[value];
    for (const int part : std::exchange(gradient.received, {})) {
      if (std::exchange(gradient.started, true)) {
        AddSum(gradient.buffer, part);
      } else if (gradient.buffer == Plan::kNone) {
        gradient.buffer = part;
      } else {
        AddUtility("received gradient of", kConvertOp, {part}, gradient.buffer);
      }
    }
    if (gradient.buffer == Plan::kNone) gradient.buffer = AddGradientBuffer(value);
    if (!std::exchange(gradient.started, true)) {
      AddUtility("zero gradient of", kClearOp, {}, gradient.buffer);
    }
    return gradient.buffer;
  }

  // An array written in place may be one that Backward reads, so its gradient waits in the arena.
  void FinishArgumentGradient(int argument) {
    const int finished = FinishedGradient(argument);
    if (RequestFor(argument) != OpRequest::kWriteInplace) return;
    AddUtility("gradient in place of", kConvertOp, {finished},
               AddGradientBuffer(argument, Home::kGradient));
    plan_.steps.back().runs_last = true;
  }

  void AddSum(int sum, int part) {
    AddUtility("sum of gradients of", "elemwise_add", {sum, part}, sum);
  }

  void AddUtility(const char* purpose, const char* type, std::vector<int> inputs, int output) {
    AddForward({.name = plan_.buffers[output].name,
                .type = purpose,
                .property = MakeProperty(type),
                .inputs = std::move(inputs),
                .outputs = {output},
                .ctx = plan_.buffers[output].ctx},
               /*differentiated=*/false);
  }

  const Graph& graph_;
  const StepOptions& options_;
  Plan plan_;
  std::vector<Gradient> gradients_;  // By value.
};

}  // namespace

Plan PlanSteps(const Graph& graph, const StepOptions& options) {
  return StepPlanner(graph, options).Run();
}

}  // namespace shoal
