#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include <shoal/graph/deferred.h>

#include "graph/deferred_record.h"
#include "graph/layer_list.h"
#include "graph/record.h"
#include "graph/record_symbol.h"

namespace shoal {
namespace {

thread_local bool is_deferring = false;

// Guards every DeferredRecord and DeferredValue, and the deferred part of every trace. Recursive,
// because to touch a result's memory is to ask its trace for it.
std::recursive_mutex records_mutex;

// What a call keeps of an input until it has run.
struct HeldInput {
  std::shared_ptr<DeferredValue> value;
  int64_t offset = 0;                  // Of the input in the value, in elements.
  std::shared_ptr<const bool> reader;  // See RecordTrace::readers.
};

struct DeferredRecord final : Record {
  std::optional<Symbol> variable;  // For a leaf that the user has named.
  bool pending = false;
  uint64_t sequence = 0;  // Counts all deferred calls.
  std::vector<std::shared_ptr<RecordTrace>> states;
  std::vector<HeldInput> held;
  // Weak, so that a result that nobody can read is freed at once.
  std::vector<std::weak_ptr<DeferredValue>> results;
};

const DeferredRecord& AsDeferred(const Record& record) {
  return static_cast<const DeferredRecord&>(record);
}

std::string VariableName(const Record& leaf) {
  const std::optional<Symbol>& variable = AsDeferred(leaf).variable;
  return variable ? variable->ListOutputs().front() : "";
}

std::optional<RecordEdge> FindEdge(const NDArray& array) {
  const std::shared_ptr<RecordTrace> trace = RecordTrace::Find(array);
  return trace != nullptr ? trace->deferred.EdgeTo(array) : std::nullopt;
}

std::shared_ptr<DeferredRecord> MakeLeaf(const NDArray& array) {
  auto leaf = std::make_shared<DeferredRecord>();
  leaf->leaf_shape = array.shape();
  return leaf;
}

HeldInput Hold(const NDArray& input) {
  const std::shared_ptr<RecordTrace> trace = RecordTrace::FindOrAdd(input);
  HeldInput held{.reader = trace->readers.lock()};
  if (held.reader == nullptr) trace->readers = held.reader = std::make_shared<const bool>();
  if (trace->value != nullptr && trace->value->array.is_null()) {
    held.value = trace->value;
    held.offset = ArrayTrace::OffsetOf(input);
  } else {
    held.value = std::make_shared<DeferredValue>(
        DeferredValue{input.Detach(), ArrayTrace::VersionOf(input)});
  }
  return held;
}

void RefuseWritingResult(const RecordTrace& trace, const NDArray& array) {
  if (trace.value == nullptr) return;
  Fail("cannot write in place to an array of shape ", array.shape(), " that deferred compute has ",
       "recorded as a result of ", trace.deferred.record->call.Label(),
       "; write to a new array, or Compute and Clear this one first");
}

void Run(DeferredRecord& record) {
  const CallPlan& plan = *record.call.plan;
  std::vector<NDArray> inputs;
  inputs.reserve(record.held.size());
  for (int i = 0; i < std::ssize(record.held); ++i) {
    const DeferredValue& value = *record.held[i].value;
    // Calls that share an auxiliary state change it for one another.
    Require(i >= plan.arguments() || ArrayTrace::VersionOf(value.array) == value.version,
            "its input ", plan.input_names[i], " was overwritten after the call was deferred");
    inputs.push_back(WindowOf(value.array, record.held[i].offset, record.inputs[i].shape));
  }
  const std::vector<NDArray> outputs =
      RunForward(record.call, plan.Kernel(), FetchInputs(record.call, std::move(inputs)));
  for (size_t i = 0; i < record.results.size(); ++i) {
    if (const std::shared_ptr<DeferredValue> result = record.results[i].lock()) {
      *result = {outputs[i], ArrayTrace::VersionOf(outputs[i])};
    }
  }
  record.pending = false;
  record.held = std::vector<HeldInput>();
  record.states = std::vector<std::shared_ptr<RecordTrace>>();
  record.results = std::vector<std::weak_ptr<DeferredValue>>();
}

// The pending calls that `target` needs, by sequence: those that make its inputs, and the earlier
// ones that change the same auxiliary states.
std::map<uint64_t, std::shared_ptr<Record>> FindNeeded(const std::shared_ptr<Record>& target) {
  std::map<uint64_t, std::shared_ptr<Record>> needed;
  std::map<const RecordTrace*, std::list<std::weak_ptr<Record>>::const_iterator> unseen;
  for (std::vector<std::shared_ptr<Record>> open = {target}; !open.empty();) {
    const std::shared_ptr<Record> found = std::move(open.back());
    open.pop_back();
    const DeferredRecord& record = AsDeferred(*found);
    if (!record.pending || !needed.emplace(record.sequence, found).second) continue;
    for (const RecordEdge& input : record.inputs) open.push_back(input.record);
    for (const std::shared_ptr<RecordTrace>& state : record.states) {
      auto& next = unseen.try_emplace(state.get(), state->changers.begin()).first->second;
      while (next != state->changers.end()) {
        std::shared_ptr<Record> other = next->lock();
        if (other == nullptr || !AsDeferred(*other).pending) {
          next = state->changers.erase(next);
        } else if (AsDeferred(*other).sequence < record.sequence) {
          open.push_back(std::move(other));
          ++next;
        } else {
          break;
        }
      }
    }
  }
  return needed;
}

}  // namespace

NDArray RecordTrace::Compute() {
  const std::lock_guard lock(records_mutex);
  Require(value != nullptr,
          "the array has no value: deferred::Clear dropped its call before it was computed");
  for (const auto& entry : FindNeeded(deferred.record)) {
    const std::shared_ptr<Record>& record = entry.second;
    NamingCall(record->call.plan->type, record->call.name,
               [&] { Run(static_cast<DeferredRecord&>(*record)); });
  }
  return value->array;
}

// Without the lock, which Compute holds while it waits for the engine: only a call on this very
// array changes what is read here.
void RecordTrace::RequireWritable(const NDArray& array) const {
  RefuseWritingResult(*this, array);
  if (readers.expired()) return;
  const bool named = deferred.record != nullptr;
  Fail("cannot write in place to ",
       named ? StrCat("the variable '", VariableName(*deferred.record), "'") : "an array",
       " of shape ", array.shape(), " that deferred compute has recorded as the input of a call ",
       "that has not run; compute or drop that call's results first");
}

std::vector<NDArray> DeferCall(const CallRequest& request) {
  Require(std::ranges::all_of(request.options.outputs, &NDArray::is_null),
          "a deferred call cannot write in place to a given array; use the array that it returns");
  const auto record = std::make_shared<DeferredRecord>();
  record->call = PrepareCall(request);
  record->pending = true;
  const CallPlan& plan = *record->call.plan;

  const std::lock_guard lock(records_mutex);
  static uint64_t calls = 0;
  record->sequence = ++calls;
  for (int i = 0; i < std::ssize(request.inputs); ++i) {
    const NDArray& input = request.inputs[i];
    if (i >= plan.arguments()) {
      RecordTrace& state = *record->states.emplace_back(RecordTrace::FindOrAdd(input));
      RefuseWritingResult(state, input);
      while (!state.changers.empty() && state.changers.back().expired()) state.changers.pop_back();
      state.changers.push_back(record);
    }
    std::optional<RecordEdge> edge = FindEdge(input);
    record->inputs.push_back(edge ? *std::move(edge)
                                  : RecordEdge{.record = MakeLeaf(input), .shape = input.shape()});
    record->held.push_back(Hold(input));
  }
  std::vector<NDArray> outputs;
  for (int index = 0; index < plan.visible_outputs; ++index) {
    auto trace = std::make_shared<RecordTrace>();
    trace->deferred = {record, index};
    trace->value = std::make_shared<DeferredValue>();
    record->results.push_back(trace->value);
    const TensorSpec& spec = plan.setup.outputs[index];
    outputs.push_back(
        ArrayTrace::MakeDeferred(spec.shape, plan.ctx, spec.dtype, plan.engine, std::move(trace)));
  }
  return outputs;
}

namespace deferred {

bool IsDeferring() { return is_deferring; }

bool SetDeferring(bool deferring) { return std::exchange(is_deferring, deferring); }

void SetVariable(const NDArray& array, const std::string& name) {
  SetVariable(array, Symbol::Variable(name));
}

void SetVariable(const NDArray& array, const Symbol& variable) {
  const std::vector<std::string> names = variable.ListOutputs();
  Require(names.size() == 1 && ListLayers(variable).empty(),
          "SetVariable: the symbol must be one variable, but has ", names.size(), " outputs and ",
          ListLayers(variable).size(), " operators");
  Require(!array.is_null() && array.size() > 0, "SetVariable: the array for '", names[0],
          "' is null or empty");
  const std::lock_guard lock(records_mutex);
  RecordTie& tie = RecordTrace::FindOrAdd(array)->deferred;
  if (tie.record != nullptr) {
    const bool is_leaf = tie.record->is_leaf();
    if (is_leaf && tie.IsExactly(array) && VariableName(*tie.record) == names[0]) return;
    Fail("SetVariable: the array for '", names[0], "' is already recorded as ",
         is_leaf ? StrCat("the variable '", VariableName(*tie.record), "'")
                 : "a result of " + tie.record->call.Label(),
         "; Clear or Detach() it first");
  }
  const std::shared_ptr<DeferredRecord> leaf = MakeLeaf(array);
  leaf->variable = variable;
  tie = {leaf, 0, ArrayTrace::OffsetOf(array)};
}

std::vector<NDArray> Create(const std::string& op, const std::vector<NDArray>& inputs,
                            const Attributes& settings, const CallOptions& options) {
  const Scope scope;
  return InvokeAll(op, inputs, settings, options);
}

Info Get(const NDArray& array) {
  const std::lock_guard lock(records_mutex);
  const std::optional<RecordEdge> edge = FindEdge(array);
  if (!edge) Fail("deferred::Get: nothing is recorded of the array of shape ", array.shape());
  const Record& record = *edge->record;
  if (record.is_leaf()) return {.name = VariableName(record)};
  Info info{record.call.plan->type, record.call.name, record.call.plan->settings, {}, edge->index};
  for (const RecordEdge& input : record.inputs) info.input_shapes.push_back(input.shape);
  return info;
}

bool IsNone(const NDArray& array) {
  const std::lock_guard lock(records_mutex);
  return array.is_null() || !FindEdge(array);
}

bool IsComputed(const NDArray& array) {
  const std::shared_ptr<RecordTrace> trace = RecordTrace::Find(array);
  if (trace == nullptr) return true;
  const std::lock_guard lock(records_mutex);
  return trace->value != nullptr ? !trace->value->array.is_null() : !trace->abandoned;
}

void Compute(const NDArray& array) { array.var(); }

void Clear(const NDArray& array) {
  const std::shared_ptr<RecordTrace> trace = RecordTrace::Find(array);
  if (trace == nullptr) return;
  const std::lock_guard lock(records_mutex);
  trace->abandoned = !IsComputed(array);
  if (!trace->abandoned) Compute(array);  // The array takes its memory from the trace.
  trace->deferred = {};
  trace->value = nullptr;
}

Symbol GetSymbol(const std::vector<NDArray>& outputs) {
  const std::lock_guard lock(records_mutex);
  std::vector<RecordEdge> edges;
  for (const NDArray& output : outputs) {
    std::optional<RecordEdge> edge = output.is_null() ? std::nullopt : FindEdge(output);
    if (!edge) {
      Fail("GetSymbol: output ", edges.size(), " is no result of a deferred call, or was cleared");
    }
    edges.push_back(*std::move(edge));
  }
  return SymbolOfRecords(edges, [](const Record& leaf, const LeafUse& use) {
    const std::optional<Symbol>& variable = AsDeferred(leaf).variable;
    if (!variable) {
      Fail("GetSymbol: the input ", use.input, " of '", use.node, "', of shape ", leaf.leaf_shape,
           ", has no name; call SetVariable on it before it is used");
    }
    return LeafVariable{*variable, leaf.leaf_shape};
  });
}

}  // namespace deferred
}  // namespace shoal
