#include <mxnet/c_api.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "bindings/arguments.h"
#include "bindings/guard.h"
#include "bindings/handle.h"
#include "bindings/operators.h"
#include "bindings/returned.h"
#include "bindings/symbol.h"
#include "data/atomic_file.h"
#include "data/mapped_file.h"
#include "engine/text.h"
#include "graph/node.h"
#include "graph/rewrite.h"

namespace shoal::capi {
namespace {

using Names = std::vector<std::string>;

// Variables are told apart by name, so an operator's own need one: fullyconnected0_weight.
std::string NewName(const std::string& op) {
  static std::mutex mutex;
  static auto* const counts = new std::map<std::string, int64_t>;
  const std::string stem = ToLower(op);
  const std::lock_guard lock(mutex);
  return StrCat(stem, (*counts)[stem]++);
}

bool CountsInputs(const std::string& op) {
  return !OperatorProperty::Create(op)->InputCountSetting().empty();
}

// Puts named inputs in the operator's order, with its own variables in the gaps.
std::vector<Symbol> OrderInputs(const Uncomposed& call, const std::string& name, const Names& keys,
                                const std::vector<Symbol>& inputs) {
  const std::vector<Symbol> stand_ins(CountsInputs(call.op) ? inputs.size() : 0,
                                      Symbol::Variable(name));
  const Symbol blank = Symbol::Apply(call.op, name, stand_ins, call.attributes);
  const Node& node = *HeadOf(blank);
  Names slots = node.op->ListArguments();
  for (std::string& aux : node.op->ListAuxiliaryStates()) slots.push_back(std::move(aux));
  std::vector<Symbol> ordered;
  ordered.reserve(node.inputs.size());
  for (const NodeEntry& entry : node.inputs) ordered.push_back(SymbolFrom({entry}));
  for (size_t i = 0; i < keys.size(); ++i) {
    const auto slot = std::ranges::find(slots, keys[i]);
    if (slot == slots.end()) {
      Fail(call.op, " '", name, "' has no input '", keys[i], "' with these settings; ",
           SuggestName(keys[i], slots));
    }
    ordered[slot - slots.begin()] = inputs[i];
  }
  return ordered;
}

// A graph of new nodes, in which these variables are replaced.
Symbol Rebuild(const Symbol& symbol, const std::map<std::string, NodeEntry>& replacements = {}) {
  const auto replace = [&replacements](const std::vector<NodeEntry>& originals,
                                       std::vector<NodeEntry>& copies) {
    for (size_t i = 0; i < originals.size(); ++i) {
      const auto found = replacements.find(originals[i].node->name);
      if (originals[i].node->is_variable() && found != replacements.end())
        copies[i] = found->second;
    }
  };
  const auto edit = [&](const Node& original, Node& copy) {
    replace(original.inputs, copy.inputs);
  };
  std::vector<NodeEntry> outputs = EntriesOf(RewriteNodes(symbol, edit));
  replace(EntriesOf(symbol), outputs);
  return SymbolFrom(std::move(outputs));
}

Symbol ReadSymbolFile(const std::filesystem::path& path) {
  const MappedFile file(path);
  try {
    return Symbol::FromJson(file.text());
  } catch (const Error& error) {
    Fail(path, ": ", error.what());
  }
}

// Nodes are made mutable, and MXNet's programs expect a change to show in every graph that has one.
Node& ChangeableHeadOf(const Symbol& symbol) {
  const Node* head = HeadOf(symbol);
  Require(head != nullptr, "the symbol is a group, which has no name or attributes of its own");
  return const_cast<Node&>(*head);
}

Symbol ReplaceVariables(const Symbol& symbol, Names keys, const std::vector<Symbol>& inputs) {
  const Names arguments = symbol.ListArguments();
  if (keys.empty()) keys = arguments;
  Require(inputs.size() <= keys.size(), "the symbol has ", keys.size(), " arguments, but got ",
          inputs.size());
  std::map<std::string, NodeEntry> replacements;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (std::ranges::count(arguments, keys[i]) == 0) {
      Fail("the symbol has no argument '", keys[i], "'; ", SuggestName(keys[i], arguments));
    }
    Require(EntriesOf(inputs[i]).size() == 1, "the symbol for '", keys[i], "' has ",
            EntriesOf(inputs[i]).size(), " outputs; pick one with MXSymbolGetOutput");
    replacements[keys[i]] = EntriesOf(inputs[i])[0];
  }
  return Rebuild(symbol, replacements);
}

void Compose(HeldSymbol& held, std::string name, const Names& keys,
             const std::vector<Symbol>& inputs) {
  if (!held.uncomposed) {
    const Node* head = HeadOf(held.symbol);
    Require(head == nullptr || !head->is_variable(), "a variable takes no inputs");
    held.symbol = ReplaceVariables(held.symbol, keys, inputs);
    if (head != nullptr && !name.empty()) ChangeableHeadOf(held.symbol).name = name;
    return;
  }
  const Uncomposed& call = *held.uncomposed;
  if (name.empty()) name = NewName(call.op);
  held = {Symbol::Apply(call.op, name,
                        keys.empty() ? inputs : OrderInputs(call, name, keys, inputs),
                        call.attributes)};
}

void SetAttribute(Node& node, const std::string& key, const std::string& value) {
  // This spells lr_mult and its like as __lr_mult__, and drops what is no tag.
  const Attributes tags = MakeVariable("any", {{key, value}})->tags;
  if (!tags.empty()) {
    node.tags[tags.begin()->first] = value;
  } else if (node.is_variable()) {
    node.tags[key] = value;
  } else {
    Attributes settings = node.op->GetParams();
    settings[key] = value;
    const auto changed = MakeOperator(node.op->TypeString(), node.name, node.inputs, settings);
    Require(changed->inputs.size() == node.inputs.size() &&
                changed->op->ListOutputs() == node.op->ListOutputs(),
            "with ", key, " = ", value, ", '", node.name, "' would have other inputs or outputs");
    node.op = changed->op;
  }
}

}  // namespace

extern "C" {

int MXSymbolCreateVariable(const char* name, SymbolHandle* out) {
  return Guard([&] { ReturnSymbol(Symbol::Variable(ReadText(name, "name")), out); });
}

int MXSymbolCreateAtomicSymbol(AtomicSymbolCreator creator, uint32_t num_param, const char** keys,
                               const char** vals, SymbolHandle* out) {
  return Guard([&] {
    Uncomposed call{ReadOperator(creator), ReadSettings(num_param, keys, vals)};
    // A bad setting is refused here, unless the inputs are needed to tell.
    if (!CountsInputs(call.op)) Symbol::Apply(call.op, ToLower(call.op), {}, call.attributes);
    ReturnHandle(HeldSymbol{.uncomposed = std::move(call)}, out);
  });
}

int MXSymbolCompose(SymbolHandle sym, const char* name, uint32_t num_args, const char** keys,
                    SymbolHandle* args) {
  return Guard([&] {
    Compose(Unwrap<HeldSymbol>(sym, "sym"), name != nullptr ? name : "",
            ReadTexts(keys, keys != nullptr ? num_args : 0, "keys"),
            ReadSymbols(args, num_args, "args"));
  });
}

int MXSymbolCreateGroup(uint32_t num_symbols, SymbolHandle* symbols, SymbolHandle* out) {
  return Guard(
      [&] { ReturnSymbol(Symbol::Group(ReadSymbols(symbols, num_symbols, "symbols")), out); });
}

int MXSymbolCopy(SymbolHandle symbol, SymbolHandle* out) {
  return Guard([&] {
    const auto& held = Unwrap<HeldSymbol>(symbol, "symbol");
    ReturnHandle(HeldSymbol{Rebuild(held.symbol), held.uncomposed}, out);
  });
}

int MXGenBackendSubgraph(SymbolHandle sym_handle, const char* backend,
                         SymbolHandle* ret_sym_handle) {
  return Guard([&] {
    Deref(backend, "backend");
    ReturnSymbol(Rebuild(ReadSymbol(sym_handle)), ret_sym_handle);
  });
}

int MXSymbolFree(SymbolHandle symbol) {
  return Guard([&] { FreeHandle<HeldSymbol>(symbol); });
}

int MXSymbolSetAttr(SymbolHandle symbol, const char* key, const char* value) {
  return Guard([&] {
    auto& held = Unwrap<HeldSymbol>(symbol, "symbol");
    const std::string name = ReadText(key, "key");
    const std::string text = ReadText(value, "value");
    if (!held.uncomposed) return SetAttribute(ChangeableHeadOf(held.symbol), name, text);
    held.uncomposed->attributes[name] = text;
  });
}

int MXSymbolCreateFromFile(const char* fname, SymbolHandle* out) {
  return Guard([&] { ReturnSymbol(ReadSymbolFile(ReadText(fname, "fname")), out); });
}

int MXSymbolCreateFromJSON(const char* json, SymbolHandle* out) {
  return Guard([&] { ReturnSymbol(Symbol::FromJson(&Deref(json, "json")), out); });
}

int MXSymbolSaveToFile(SymbolHandle symbol, const char* fname) {
  return Guard([&] { WriteTextFile(ReadText(fname, "fname"), ReadSymbol(symbol).ToJson()); });
}

int MXSymbolSaveToJSON(SymbolHandle symbol, const char** out_json) {
  return Guard([&] { ReturnText(ReadSymbol(symbol).ToJson(), out_json); });
}

}  // extern "C"

}  // namespace shoal::capi
