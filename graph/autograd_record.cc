#include "graph/autograd_record.h"

#include <algorithm>
#include <utility>

#include "graph/graph.h"

namespace shoal {
namespace {

bool IsReleased(const Record& record) {
  return !record.is_leaf() && static_cast<const AutogradCall&>(record).released;
}

// A given output gets a new history, which must replace all of its old one.
void CheckGivenOutputs(const CallPlan& plan, const std::vector<NDArray>& outputs, bool recorded) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_null()) continue;
    const std::string& name = plan.output_names[i];
    for (size_t j = 0; recorded && j < i; ++j) {
      Require(outputs[j].is_null() || outputs[j].var() != outputs[i].var(), plan.output_names[j],
              " and ", name, " are views of one array, which autograd cannot record");
    }
    const std::shared_ptr<RecordTrace> trace = RecordTrace::Find(outputs[i]);
    if (trace == nullptr || !IsLive(trace->autograd)) continue;
    const RecordTie& tie = trace->autograd;
    Require(!tie.record->is_leaf(), name,
            " is a marked variable, which cannot be written while autograd records; update it "
            "under autograd::Pause");
    const Shape& whole = tie.record->ShapeOf(tie.index);
    if (ArrayTrace::OffsetOf(outputs[i]) == tie.offset && outputs[i].size() == whole.size()) {
      continue;
    }
    Fail(name, " is a view of shape ", outputs[i].shape(), " of an array that holds a result ",
         whole, " of ", tie.record->call.Label(),
         "; autograd records only writes to the whole of a result");
  }
}

std::vector<SavedArray> Save(const std::vector<NDArray>& arrays, size_t count,
                             const std::vector<int>& needed) {
  std::vector<SavedArray> saved(count);
  for (const int index : needed) {
    saved.at(index) = {arrays[index].Detach(), ArrayTrace::VersionOf(arrays[index])};
  }
  return saved;
}

// Runs the record's call, and keeps what its Backward will read.
std::vector<NDArray> RunAndSave(AutogradCall& record, const CallRequest& request) {
  const CallPlan& plan = *record.call.plan;
  const std::shared_ptr<CallKernel> kernel = plan.Kernel();
  const std::vector<NDArray> inputs = FetchInputs(record.call, request.inputs);
  if (plan.differentiated) {
    record.kernel = kernel;
    // Before the call, which may overwrite one of them.
    record.saved_inputs = Save(inputs, plan.arguments(), plan.backward_needs.inputs);
    for (size_t i = plan.arguments(); i < inputs.size(); ++i) {
      record.aux_states.push_back(inputs[i].Detach());
    }
  }
  std::vector<NDArray> outputs = RunForward(record.call, kernel, inputs, request.options.outputs);
  if (plan.differentiated) {
    record.saved_outputs = Save(outputs, outputs.size(), plan.backward_needs.outputs);
  }
  outputs.resize(plan.visible_outputs);
  return outputs;
}

}  // namespace

AutogradLeaf::AutogradLeaf(const NDArray& array)
    : var(array.var()), offset(ArrayTrace::OffsetOf(array)) {
  leaf_shape = array.shape();
}

void AutogradCall::Release() {
  released = true;
  kernel = nullptr;
  inputs.clear();
  saved_inputs.clear();
  saved_outputs.clear();
  aux_states.clear();
}

bool IsLive(const RecordTie& tie) { return tie.record != nullptr && !IsReleased(*tie.record); }

std::optional<RecordEdge> FindAutogradEdge(const NDArray& array) {
  const std::shared_ptr<RecordTrace> trace = RecordTrace::Find(array);
  if (trace == nullptr || !IsLive(trace->autograd)) return std::nullopt;
  std::optional<RecordEdge> edge = trace->autograd.EdgeTo(array);
  if (edge && !edge->record->is_leaf() && ArrayTrace::VersionOf(array) != trace->recorded_version) {
    Fail("the result of ", edge->record->call.Label(), ", of shape ", array.shape(),
         ", was overwritten by something that autograd did not record; Detach() it to use it as a "
         "constant");
  }
  return edge;
}

std::vector<RecordEdge> HeadEdges(const char* caller, const std::vector<NDArray>& heads) {
  Require(!heads.empty(), caller, ": got no arrays");
  std::vector<RecordEdge> edges;
  for (const NDArray& head : heads) {
    Require(!head.is_null() && head.size() > 0, caller, ": array ", edges.size(),
            " is null or empty");
    std::optional<RecordEdge> edge = NamingCall(caller, "", [&] { return FindAutogradEdge(head); });
    if (edge) {
      edges.push_back(*std::move(edge));
      continue;
    }
    const std::shared_ptr<RecordTrace> trace = RecordTrace::Find(head);
    if (trace != nullptr && trace->autograd.record != nullptr) {
      RequireRetained(caller, *trace->autograd.record);
    }
    Fail(caller, ": array ", edges.size(), ", of shape ", head.shape(),
         ", is not recorded; compute it from a marked variable under autograd::Record");
  }
  return edges;
}

void RequireRetained(const char* caller, const Record& record) {
  if (!IsReleased(record)) return;
  Fail(caller, ": an earlier Backward has freed the record of ", record.call.Label(),
       "; set retain_graph in that one");
}

bool WantsGradient(const RecordEdge& edge) {
  const Record& record = *edge.record;
  if (record.is_leaf()) return static_cast<const AutogradLeaf&>(record).request != OpRequest::kNull;
  const CallPlan& plan = *record.call.plan;
  const std::vector<int>& read = plan.backward_needs.output_grads;
  return plan.differentiated && HasGradient(plan.setup.outputs[edge.index].dtype) &&
         std::ranges::find(read, edge.index) != read.end();
}

std::vector<NDArray> RunRecordedCall(const CallRequest& request) {
  const auto record = std::make_shared<AutogradCall>();
  std::vector<bool> needs_gradient;
  bool recorded = false;
  for (const NDArray& input : request.inputs) {
    std::optional<RecordEdge> edge = FindAutogradEdge(input);
    recorded |= edge.has_value();
    record->inputs.push_back(
        edge ? *std::move(edge)
             : RecordEdge{.record = std::make_shared<AutogradLeaf>(input), .shape = input.shape()});
    needs_gradient.push_back(WantsGradient(record->inputs.back()));
  }
  record->call = PrepareCall(request, std::move(needs_gradient));
  CheckGivenOutputs(*record->call.plan, request.options.outputs, recorded);
  std::vector<NDArray> outputs = RunAndSave(*record, request);
  for (int index = 0; index < std::ssize(outputs); ++index) {
    const NDArray& output = outputs[index];
    if (recorded) {
      const std::shared_ptr<RecordTrace> trace = RecordTrace::FindOrAdd(output);
      trace->autograd = {record, index, ArrayTrace::OffsetOf(output)};
      trace->recorded_version = ArrayTrace::VersionOf(output);
    } else if (const std::shared_ptr<RecordTrace> trace = RecordTrace::Find(output)) {
      trace->autograd = {};
    }
  }
  return outputs;
}

}  // namespace shoal
