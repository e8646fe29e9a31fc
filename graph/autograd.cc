#include <map>
#include <tuple>
#include <utility>

#include <shoal/engine/sparse.h>
#include <shoal/graph/autograd.h>

#include "engine/var_state.h"
#include "graph/autograd_record.h"
#include "graph/graph.h"
#include "graph/record_symbol.h"

namespace shoal::autograd {
namespace {

thread_local Scope::Modes current_modes;

// Finds each leaf among the arrays that the user has named, and names the others.
class LeafVariables {
 public:
  explicit LeafVariables(const ArrayMap& names) {
    for (const auto& [name, array] : names) {
      Require(!array.is_null(), "GetSymbol: the array for '", name, "' is null");
      named_[VarState::Of(array.var())][ArrayTrace::OffsetOf(array)] = {
          Symbol::Variable(names_.Take(name)), array.shape()};
    }
  }

  LeafVariable Find(const AutogradLeaf& leaf, const LeafUse& use) {
    const std::map<int64_t, LeafVariable>& parts = named_[VarState::Of(leaf.var)];
    if (auto part = parts.upper_bound(leaf.offset); part != parts.begin()) {
      const auto& [start, variable] = *--part;
      if (leaf.offset + leaf.leaf_shape.size() <= start + variable.shape.size()) {
        return {variable.symbol, variable.shape, leaf.offset - start};
      }
    }
    const auto [found, is_new] =
        unnamed_.try_emplace({VarState::Of(leaf.var), leaf.offset, leaf.leaf_shape.size()});
    if (is_new) {
      const std::string name = use.node.empty() ? "data" : use.node + "_" + use.input;
      found->second = {Symbol::Variable(names_.Take(name)), leaf.leaf_shape};
    }
    return found->second;
  }

 private:
  UniqueNames names_;
  std::map<const VarState*, std::map<int64_t, LeafVariable>> named_;  // By memory and offset.
  std::map<std::tuple<const VarState*, int64_t, int64_t>, LeafVariable> unnamed_;
};

void CheckGradient(const NDArray& variable, const NDArray& gradient) {
  Require(HasGradient(variable.dtype()), "MarkVariable: the variable is ", variable.dtype(),
          "; only floating-point arrays have a gradient");
  Require(!gradient.is_null(), "MarkVariable: the variable of shape ", variable.shape(),
          " has a request, but its gradient is a null array");
  Require(gradient.shape() == variable.shape() && gradient.dtype() == variable.dtype() &&
              gradient.ctx() == variable.ctx(),
          "MarkVariable: the gradient is ", gradient.dtype(), " ", gradient.shape(), " on ",
          gradient.ctx(), " but the variable is ", variable.dtype(), " ", variable.shape(), " on ",
          variable.ctx());
  const bool is_dense = gradient.storage_type() == StorageType::kDense;
  Require(is_dense
              ? variable.storage_type() == StorageType::kDense
              : gradient.storage_type() == StorageType::kRowSparse &&
                    variable.storage_type() != StorageType::kCsr && variable.shape().ndim() == 2,
          "MarkVariable: a ", variable.storage_type(), " variable of shape ", variable.shape(),
          " cannot have a ", gradient.storage_type(), " gradient");
  Require(&gradient.engine() == &variable.engine(),
          "MarkVariable: the gradient belongs to another engine than the variable");
  if (const std::shared_ptr<RecordTrace> trace = RecordTrace::Find(gradient)) {
    NamingCall("MarkVariable", "", [&] { trace->RequireWritable(gradient); });
  }
}

}  // namespace

bool IsRecording() { return current_modes.recording; }

bool SetRecording(bool recording) { return std::exchange(current_modes.recording, recording); }

bool IsTraining() { return current_modes.training; }

bool SetTraining(bool training) { return std::exchange(current_modes.training, training); }

Scope::Scope(Modes modes) : before_(std::exchange(current_modes, modes)) {}

Scope::~Scope() { current_modes = before_; }

Scope Record() { return Scope({.recording = true, .training = true}); }

Scope Pause() { return Scope({.recording = false, .training = false}); }

Scope TrainMode() { return Scope({.recording = IsRecording(), .training = true}); }

Scope PredictMode() { return Scope({.recording = IsRecording(), .training = false}); }

void MarkVariable(const NDArray& variable, const NDArray& gradient, OpRequest request) {
  Require(!variable.is_null() && variable.size() > 0,
          "MarkVariable: the variable is null or empty");
  if (request != OpRequest::kNull) CheckGradient(variable, gradient);
  const std::shared_ptr<RecordTrace> trace = RecordTrace::FindOrAdd(variable);
  RecordTie& tie = trace->autograd;
  if (IsLive(tie) && !tie.IsExactly(variable)) {
    Fail("MarkVariable: the array of shape ", variable.shape(),
         " shares its memory with a marked or recorded one of shape ",
         tie.record->ShapeOf(tie.index), "; mark and use its Detach() instead");
  }
  if (request != OpRequest::kNull && gradient.storage_type() != StorageType::kDense) {
    trace->sparse_mark = {gradient, request};
    tie = {};
    return;
  }
  trace->sparse_mark.reset();
  if (variable.storage_type() != StorageType::kDense) return;
  const auto leaf = std::make_shared<AutogradLeaf>(variable);
  leaf->request = request;
  if (request != OpRequest::kNull) leaf->gradient = gradient.Detach();
  tie = {leaf, 0, leaf->offset};
}

NDArray AttachGradient(const NDArray& variable, OpRequest request) {
  Require(!variable.is_null(), "AttachGradient: the variable is a null array");
  NDArray gradient =
      variable.storage_type() == StorageType::kDense
          ? NDArray(variable.shape(), variable.ctx(), variable.dtype(), variable.engine())
          : SparseZeros(StorageType::kRowSparse, variable.shape(), variable.ctx(), variable.dtype(),
                        variable.engine());
  gradient.SetZero();
  MarkVariable(variable, gradient, request);
  return gradient;
}

NDArray GradientOf(const NDArray& variable) {
  const std::shared_ptr<RecordTrace> trace = RecordTrace::Find(variable);
  if (trace != nullptr && trace->sparse_mark) return trace->sparse_mark->gradient;
  if (trace == nullptr || !IsLive(trace->autograd) || !trace->autograd.record->is_leaf()) return {};
  const std::optional<RecordEdge> edge = trace->autograd.EdgeTo(variable);
  if (!edge || !WantsGradient(*edge)) return {};
  return WindowOf(static_cast<AutogradLeaf&>(*edge->record).gradient, edge->offset, edge->shape)
      .Detach();
}

Symbol GetSymbol(const std::vector<NDArray>& outputs, const ArrayMap& names) {
  const std::vector<RecordEdge> edges = HeadEdges("GetSymbol", outputs);
  for (const auto& record : SortRecords(edges)) RequireRetained("GetSymbol", *record);
  LeafVariables variables(names);
  return SymbolOfRecords(edges, [&](const shoal::Record& leaf, const LeafUse& use) {
    return variables.Find(static_cast<const AutogradLeaf&>(leaf), use);
  });
}

}  // namespace shoal::autograd
