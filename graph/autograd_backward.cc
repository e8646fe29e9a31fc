#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <shoal/engine/sparse.h>
#include <shoal/graph/autograd.h>

#include "engine/var_state.h"
#include "graph/autograd_record.h"
#include "graph/gradient_sum.h"
#include "graph/sparse_call.h"

namespace shoal {
namespace {

using autograd::BackwardOptions;

// One pass from the heads to the variables. The constructor checks it, and changes nothing.
class BackwardPass {
 public:
  BackwardPass(const std::vector<NDArray>& heads, const BackwardOptions& options)
      : retain_graph_(options.retain_graph),
        heads_(HeadEdges("Backward", heads)),
        order_(SortRecords(heads_)) {
    for (const std::shared_ptr<Record>& record : order_) {
      if (!record->is_leaf()) {
        CheckCall(static_cast<const AutogradCall&>(*record));
      } else if (WantsGradient({record})) {
        variables_.push_back(static_cast<const AutogradLeaf*>(record.get()));
      }
    }
    for (const std::shared_ptr<Record>& record : order_) {
      if (!record->is_leaf()) CheckAuxStates(static_cast<const AutogradCall&>(*record));
    }
    Require(!variables_.empty(),
            "Backward: the heads depend on no variable that is marked for a gradient");
    TakeHeadGradients(heads, options.head_gradients);
  }

  void RunIntoMarkedArrays() {
    std::unordered_map<const std::byte*, const AutogradLeaf*> owners;
    for (const AutogradLeaf* variable : variables_) {
      const AutogradLeaf* owner =
          owners.try_emplace(variable->gradient.bytes(), variable).first->second;
      Require(owner == variable ||
                  (owner->request == OpRequest::kAdd && variable->request == OpRequest::kAdd),
              "Backward: two variables of shape ", variable->leaf_shape,
              " have one gradient array, which needs kAdd for both");
    }
    std::vector<const AutogradLeaf*> staged;
    for (const AutogradLeaf* variable : variables_) {
      // A gradient array that the pass also reads is written last.
      if (read_.contains(VarState::Of(variable->gradient.var()))) {
        staged.push_back(variable);
      } else {
        sums_[variable].emplace_back(variable->gradient, variable->request);
      }
    }
    Run();
    for (const AutogradLeaf* variable : variables_) SumOf(*variable, 0).Total();
    for (const AutogradLeaf* variable : staged) {
      GradientSum(variable->gradient, variable->request).Add(0, SumOf(*variable, 0).Total());
    }
    FillSparseGradients();
  }

  std::vector<NDArray> RunIntoNewArrays(const std::vector<RecordEdge>& variables) {
    Run();
    std::vector<NDArray> gradients;
    gradients.reserve(variables.size());
    for (const RecordEdge& edge : variables) {
      gradients.push_back(WindowOf(SumOf(*edge.record, 0).Total(), edge.offset, edge.shape));
    }
    return gradients;
  }

 private:
  // Each lookup in a variable has left the gradient of its own rows.
  void FillSparseGradients() const {
    std::map<std::shared_ptr<const SparseParts>, std::pair<NDArray, std::vector<NDArray>>> sums;
    for (const AutogradLeaf* lookup : variables_) {
      if (!lookup->part_of) continue;
      const auto& [gradient, request] = *lookup->part_of;
      auto& [total, terms] = sums[PartsOf(gradient)];
      total = gradient;
      if (terms.empty() && request == OpRequest::kAdd) terms.push_back(gradient);
      terms.push_back(
          MakeSparse(StorageType::kRowSparse, gradient.shape(),
                     {lookup->gradient.Slice(0, std::ssize(lookup->rows)), lookup->rows}));
    }
    for (const auto& [parts, sum] : sums) AssignSum(sum.first, sum.second);
  }

  void CheckCall(const AutogradCall& record) {
    const CallPlan& plan = *record.call.plan;
    if (!plan.differentiated) return;
    RequireRetained("Backward", record);
    const auto check = [&](const std::vector<SavedArray>& saved, const char* role,
                           const std::vector<std::string>& names) {
      for (size_t i = 0; i < saved.size(); ++i) {
        const NDArray& array = saved[i].array;
        if (array.is_null()) continue;
        read_.insert(VarState::Of(array.var()));
        if (ArrayTrace::VersionOf(array) == saved[i].version) continue;
        Fail("Backward: the gradient of ", record.call.Label(), " needs its ", role, " '", names[i],
             "', of shape ", array.shape(), ", whose memory has been overwritten since; write to ",
             "a new array, or after Backward");
      }
    };
    check(record.saved_inputs, "input", plan.input_names);
    check(record.saved_outputs, "result", plan.output_names);
  }

  // The pass itself may overwrite these.
  void CheckAuxStates(const AutogradCall& record) const {
    const CallPlan& plan = *record.call.plan;
    for (size_t i = 0; i < record.aux_states.size(); ++i) {
      if (!read_.contains(VarState::Of(record.aux_states[i].var()))) continue;
      Fail("Backward: ", record.call.Label(), " may change its auxiliary state '",
           plan.input_names[plan.arguments() + i],
           "', whose memory a gradient needs as it was; give the other call a copy");
    }
  }

  void TakeHeadGradients(const std::vector<NDArray>& heads, const std::vector<NDArray>& given) {
    Require(given.empty() || given.size() == heads.size(), "Backward: got ", given.size(),
            " head gradients for ", heads.size(), " heads");
    head_gradients_ = given;
    head_gradients_.resize(heads.size());
    for (size_t i = 0; i < heads.size(); ++i) {
      NDArray& gradient = head_gradients_[i];
      if (gradient.is_null()) {
        if (WantsGradient(heads_[i])) gradient = HostOnesLike(heads[i]);
        continue;
      }
      Require(gradient.shape() == heads[i].shape() && gradient.dtype() == heads[i].dtype(),
              "Backward: head gradient ", i, " is ", gradient.dtype(), " ", gradient.shape(),
              " but its head is ", heads[i].dtype(), " ", heads[i].shape());
      Require(&gradient.engine() == &heads[i].engine(), "Backward: head gradient ", i,
              " belongs to another engine than its head");
      read_.insert(VarState::Of(gradient.var()));
    }
  }

  GradientSum& SumOf(const Record& record, int index) {
    std::vector<GradientSum>& sums = sums_[&record];
    if (!sums.empty()) return sums[index];
    if (record.is_leaf()) {
      const NDArray& like = static_cast<const AutogradLeaf&>(record).gradient;
      return sums.emplace_back(TensorSpec{like.shape(), like.dtype()}, like.ctx(), like.engine());
    }
    const CallPlan& plan = *record.call.plan;
    for (const TensorSpec& spec : plan.setup.outputs)
      sums.emplace_back(spec, plan.ctx, plan.engine);
    return sums[index];
  }

  void Run() {
    for (size_t i = 0; i < heads_.size(); ++i) {
      const RecordEdge& head = heads_[i];
      if (WantsGradient(head)) SumOf(*head.record, head.index).Add(head.offset, head_gradients_[i]);
    }
    for (size_t place = order_.size(); place-- > 0;) {
      if (order_[place]->is_leaf()) continue;
      auto& record = static_cast<AutogradCall&>(*order_[place]);
      if (IsReached(record)) {
        NamingCall(record.call.plan->type, record.call.name, [&] { Differentiate(record); });
      }
      sums_.erase(&record);
      if (!retain_graph_) record.Release();
    }
  }

  // Whether the call has a gradient to pass on: one that has come to it, or that of a loss.
  bool IsReached(const AutogradCall& record) {
    const CallPlan& plan = *record.call.plan;
    const std::vector<int>& needed = plan.backward_needs.output_grads;
    const auto has_come = [&](int output) { return SumOf(record, output).started(); };
    return plan.differentiated && (needed.empty() || std::ranges::any_of(needed, has_come));
  }

  void Differentiate(const AutogradCall& record) {
    const CallPlan& plan = *record.call.plan;
    KernelOperands operands{.output_grads = std::vector<KernelOperand>(plan.output_names.size()),
                            .input_grads = std::vector<KernelOperand>(plan.arguments())};
    for (const SavedArray& saved : record.saved_inputs) operands.inputs.push_back({saved.array});
    for (const SavedArray& saved : record.saved_outputs) operands.outputs.push_back({saved.array});
    for (const NDArray& aux : record.aux_states) operands.aux_states.push_back({aux});
    for (const int output : plan.backward_needs.output_grads) {
      operands.output_grads.at(output).array = SumOf(record, output).Total();
    }
    const std::vector<std::pair<int, NDArray>> parts = PlaceInputGradients(record, operands);
    PushKernel(record.call, record.kernel, KernelPass::kBackward, std::move(operands));
    for (const auto& [input, part] : parts) {
      const RecordEdge& edge = record.inputs[input];
      SumOf(*edge.record, edge.index).Add(edge.offset, part);
    }
  }

  // Returns, by input, the parts that the kernel leaves to be added after it.
  std::vector<std::pair<int, NDArray>> PlaceInputGradients(const AutogradCall& record,
                                                           KernelOperands& operands) {
    const CallPlan& plan = *record.call.plan;
    std::vector<std::pair<int, NDArray>> parts;
    std::unordered_set<const VarState*> claimed;
    for (int input = 0; input < plan.arguments(); ++input) {
      if (!plan.setup.needs_gradient[input]) continue;
      const RecordEdge& edge = record.inputs[input];
      std::optional<KernelOperand> place =
          SumOf(*edge.record, edge.index)
              .Claim(edge.offset, edge.shape, plan.ctx, record.kernel->op->AddsGradient(input));
      // A kernel's results must not overlap, as those for the operands of x * x would.
      const bool repeated = place && !claimed.insert(VarState::Of(place->array.var())).second;
      if (!place || (repeated && place->request == OpRequest::kAdd)) {
        parts.emplace_back(input, plan.Allocate(plan.setup.inputs[input]));
        place = {parts.back().second, OpRequest::kWrite};
      }
      operands.input_grads[input] = *std::move(place);
    }
    return parts;
  }

  bool retain_graph_;
  std::vector<RecordEdge> heads_;
  std::vector<NDArray> head_gradients_;
  std::vector<std::shared_ptr<Record>> order_;
  std::vector<const AutogradLeaf*> variables_;
  std::unordered_set<const VarState*> read_;
  std::unordered_map<const Record*, std::vector<GradientSum>> sums_;  // By output.
};

}  // namespace

void autograd::Backward(const std::vector<NDArray>& heads, const BackwardOptions& options) {
  BackwardPass(heads, options).RunIntoMarkedArrays();
}

std::vector<NDArray> autograd::Gradients(const std::vector<NDArray>& heads,
                                         const std::vector<NDArray>& variables,
                                         const BackwardOptions& options) {
  std::vector<RecordEdge> edges;
  for (const NDArray& variable : variables) {
    std::optional<RecordEdge> edge = variable.is_null() ? std::nullopt : FindAutogradEdge(variable);
    if (!edge || !edge->record->is_leaf() || !WantsGradient(*edge)) {
      Fail("Gradients: variable ", edges.size(), ", of shape ", variable.shape(),
           ", is not marked for a gradient that is dense");
    }
    edges.push_back(*std::move(edge));
  }
  return BackwardPass(heads, options).RunIntoNewArrays(edges);
}

}  // namespace shoal
