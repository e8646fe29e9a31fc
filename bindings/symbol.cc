#include "bindings/symbol.h"

#include <nnvm/c_api.h>

#include <algorithm>

#include "bindings/arguments.h"
#include "bindings/guard.h"
#include "bindings/handle.h"
#include "bindings/returned.h"
#include "graph/node.h"
#include "graph/passes.h"

namespace shoal::capi {
namespace {

// With both spellings of lr_mult and its like, as in MXNet.
Attributes AttributesOf(SymbolHandle handle) {
  const auto& held = Unwrap<HeldSymbol>(handle, "symbol");
  if (held.uncomposed) return held.uncomposed->attributes;
  const Node* head = HeadOf(held.symbol);
  if (head == nullptr) return {};
  Attributes attributes = head->is_variable() ? Attributes() : head->op->GetParams();
  attributes.insert(head->tags.begin(), head->tags.end());
  for (const char* bare : {"ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage"}) {
    const auto tag = head->tags.find(StrCat("__", bare, "__"));
    if (tag != head->tags.end()) attributes[bare] = tag->second;
  }
  return attributes;
}

void ReturnIfAny(const std::string* text, const char** out, int* success) {
  Deref(success, "success") = text != nullptr ? 1 : 0;
  Deref(out, "out") = nullptr;
  if (text != nullptr) ReturnText(*text, out);
}

std::vector<std::string> ListVariables(const Symbol& symbol) {
  std::vector<std::string> names;
  for (const Graph::Value& value : Graph(symbol).values) {
    if (value.is_variable) names.push_back(value.name);
  }
  return names;
}

// Without keys, facts are for the first arguments.
std::vector<std::string> ReadKeys(const Graph& graph, uint32_t count, const char** keys) {
  if (keys != nullptr) return ReadTexts(keys, count, "keys");
  Require(count <= graph.arguments.size(), "the symbol has ", graph.arguments.size(),
          " arguments, but num_args is ", count);
  return graph.NamesOf(graph.arguments);
}

ShapeMap ReadKnownShapes(const Graph& graph, uint32_t count, const char** keys,
                         const uint32_t* starts, const int* extents) {
  const std::vector<std::string> names = ReadKeys(graph, count, keys);
  const std::vector<Shape> shapes = ReadShapes(count, starts, extents);
  ShapeMap known;
  for (uint32_t i = 0; i < count; ++i) {
    if (shapes[i].ndim() == 0) continue;
    Shape& shape = known[names[i]] = shapes[i];
    for (int axis = 0; axis < shape.ndim(); ++axis) {
      if (shape[axis] == -1) shape[axis] = 0;  // Both mean unknown.
    }
  }
  return known;
}

void ReturnShapes(const std::vector<TensorSpec>& specs, ShapeList& kept, uint32_t* size,
                  const int** ndims, const int*** extents) {
  kept = {};
  for (const TensorSpec& spec : specs) {
    kept.ndims.push_back(spec.shape.ndim());
    kept.pointers.push_back(kept.extents.emplace_back(ExtentsOf<int>(spec.shape)).data());
  }
  Deref(size, "a pointer for the number of shapes") = specs.size();
  Deref(ndims, "a pointer for the shapes' ndim") = kept.ndims.data();
  Deref(extents, "a pointer for the shapes' data") = kept.pointers.data();
}

void ReturnTypes(const std::vector<TensorSpec>& specs, std::vector<int>& kept, uint32_t* size,
                 const int** codes) {
  kept.clear();
  for (const TensorSpec& spec : specs) kept.push_back(static_cast<int>(spec.dtype));
  Deref(size, "a pointer for the number of types") = specs.size();
  Deref(codes, "a pointer for the types") = kept.data();
}

}  // namespace

const Symbol& ReadSymbol(void* handle, const char* what) {
  const auto& held = Unwrap<HeldSymbol>(handle, what);
  if (held.uncomposed) Fail(held.uncomposed->op, " has no inputs yet; call MXSymbolCompose first");
  return held.symbol;
}

std::vector<Symbol> ReadSymbols(void* const* handles, int64_t count, const char* what) {
  std::vector<Symbol> symbols;
  for (void* handle : ReadList(handles, count, what)) {
    symbols.push_back(ReadSymbol(handle, StrCat(what, "[", symbols.size(), "]").c_str()));
  }
  return symbols;
}

void ReturnSymbol(Symbol symbol, void** out) { ReturnHandle(HeldSymbol{std::move(symbol)}, out); }

const Node* HeadOf(const Symbol& symbol) {
  const std::vector<NodeEntry>& entries = EntriesOf(symbol);
  const auto of_first = [&](const NodeEntry& entry) { return entry.node == entries[0].node; };
  return !entries.empty() && std::ranges::all_of(entries, of_first) ? entries[0].node.get()
                                                                    : nullptr;
}

extern "C" {

int MXSymbolGetName(SymbolHandle symbol, const char** out, int* success) {
  return Guard([&] {
    const Node* head = HeadOf(Unwrap<HeldSymbol>(symbol, "symbol").symbol);
    ReturnIfAny(head != nullptr ? &head->name : nullptr, out, success);
  });
}

int MXSymbolGetAttr(SymbolHandle symbol, const char* key, const char** out, int* success) {
  return Guard([&] {
    const Attributes attributes = AttributesOf(symbol);
    const auto found = attributes.find(ReadText(key, "key"));
    ReturnIfAny(found != attributes.end() ? &found->second : nullptr, out, success);
  });
}

int MXSymbolListAttrShallow(SymbolHandle symbol, uint32_t* out_size, const char*** out) {
  return Guard([&] {
    std::vector<std::string> pairs;
    for (const auto& [key, value] : AttributesOf(symbol)) pairs.insert(pairs.end(), {key, value});
    ReturnTexts(std::move(pairs), out_size, out);
    *out_size /= 2;
  });
}

int MXSymbolListArguments(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array) {
  return Guard([&] { ReturnTexts(ReadSymbol(symbol).ListArguments(), out_size, out_str_array); });
}

int MXSymbolListAuxiliaryStates(SymbolHandle symbol, uint32_t* out_size,
                                const char*** out_str_array) {
  return Guard(
      [&] { ReturnTexts(ReadSymbol(symbol).ListAuxiliaryStates(), out_size, out_str_array); });
}

int MXSymbolListOutputs(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array) {
  return Guard([&] { ReturnTexts(ReadSymbol(symbol).ListOutputs(), out_size, out_str_array); });
}

int NNSymbolListInputNames(SymbolHandle symbol, int option, nn_uint* out_size,
                           const char*** out_str_array) {
  return Guard([&] {
    const Symbol& read = ReadSymbol(symbol);
    Require(option >= 0 && option <= 2, "option is ", option, "; expected 0, 1 or 2");
    if (option == 0) return ReturnTexts(ListVariables(read), out_size, out_str_array);
    ReturnTexts(option == 1 ? read.ListArguments() : read.ListAuxiliaryStates(), out_size,
                out_str_array);
  });
}

int MXSymbolGetNumOutputs(SymbolHandle symbol, uint32_t* output_count) {
  return Guard([&] { Deref(output_count, "output_count") = EntriesOf(ReadSymbol(symbol)).size(); });
}

int MXSymbolGetOutput(SymbolHandle symbol, uint32_t index, SymbolHandle* out) {
  return Guard([&] {
    const std::vector<NodeEntry>& entries = EntriesOf(ReadSymbol(symbol));
    Require(index < entries.size(), "index is ", index, ", but the symbol has ", entries.size(),
            " outputs");
    ReturnSymbol(SymbolFrom({entries[index]}), out);
  });
}

int MXSymbolGetInternals(SymbolHandle symbol, SymbolHandle* out) {
  return Guard([&] { ReturnSymbol(ReadSymbol(symbol).GetInternals(), out); });
}

int MXSymbolInferShapeEx(SymbolHandle sym, uint32_t num_args, const char** keys,
                         const uint32_t* arg_ind_ptr, const int* arg_shape_data,
                         uint32_t* in_shape_size, const int** in_shape_ndim,
                         const int*** in_shape_data, uint32_t* out_shape_size,
                         const int** out_shape_ndim, const int*** out_shape_data,
                         uint32_t* aux_shape_size, const int** aux_shape_ndim,
                         const int*** aux_shape_data, int* complete) {
  return Guard([&] {
    Graph graph(ReadSymbol(sym));
    const ShapeMap known = ReadKnownShapes(graph, num_args, keys, arg_ind_ptr, arg_shape_data);
    Deref(complete, "complete") = InferSomeShapes(graph, known) ? 1 : 0;
    auto& [arguments, outputs, aux] = Returned::ToThisThread().inferred_shapes;
    ReturnShapes(graph.SpecsOf(graph.arguments), arguments, in_shape_size, in_shape_ndim,
                 in_shape_data);
    ReturnShapes(graph.SpecsOf(graph.outputs), outputs, out_shape_size, out_shape_ndim,
                 out_shape_data);
    ReturnShapes(graph.SpecsOf(graph.aux_states), aux, aux_shape_size, aux_shape_ndim,
                 aux_shape_data);
  });
}

int MXSymbolInferType(SymbolHandle sym, uint32_t num_args, const char** keys,
                      const int* arg_type_data, uint32_t* in_type_size, const int** in_type_data,
                      uint32_t* out_type_size, const int** out_type_data, uint32_t* aux_type_size,
                      const int** aux_type_data, int* complete) {
  return Guard([&] {
    Graph graph(ReadSymbol(sym));
    InferTypes(graph, ReadTypes(ReadKeys(graph, num_args, keys),
                                ReadList(arg_type_data, num_args, "arg_type_data")));
    Deref(complete, "complete") = 1;
    auto& [arguments, outputs, aux] = Returned::ToThisThread().inferred_types;
    ReturnTypes(graph.SpecsOf(graph.arguments), arguments, in_type_size, in_type_data);
    ReturnTypes(graph.SpecsOf(graph.outputs), outputs, out_type_size, out_type_data);
    ReturnTypes(graph.SpecsOf(graph.aux_states), aux, aux_type_size, aux_type_data);
  });
}

}  // extern "C"

}  // namespace shoal::capi
