#include "bindings/predictor.h"

#include "data/convert.h"
#include "engine/text.h"
#include "graph/call.h"
#include "graph/graph.h"
#include "graph/node.h"
#include "graph/rewrite.h"
#include "worker/model.h"

namespace shoal::capi {
namespace {

bool IsOtherFloat(DType dtype) { return HasGradient(dtype) && dtype != DType::kFloat32; }

// `array` is fresh from a file.
NDArray AsWeight(const NDArray& array) {
  if (!IsOtherFloat(array.dtype())) return array;
  NDArray converted(array.shape());
  ConvertElements(array.dtype(), array.bytes(), DType::kFloat32, converted.bytes(), array.size());
  return converted;
}

ArrayMap WithoutPrefixes(const std::vector<NamedArray>& params) {
  ArrayMap arrays;
  for (const auto& [name, array] : params) {
    const bool prefixed = name.starts_with("arg:") || name.starts_with("aux:");
    if (!array.is_null()) arrays[prefixed ? name.substr(4) : name] = array;
  }
  return arrays;
}

// `input_types` are of variables of the symbol.
Symbol InFloat32Within(const Symbol& symbol, const TypeMap& input_types) {
  const std::vector<DType> output_types = symbol.InferType(input_types).outputs;
  const Symbol within = RewriteNodes(InFloat32(symbol), [&](const Node& original, Node& copy) {
    const auto given = input_types.find(original.name);
    if (!original.is_variable() || given == input_types.end() || !IsOtherFloat(given->second))
      return;
    copy.op = MakeProperty("Cast", {{"dtype", "float32"}});
    copy.inputs = {{MakeVariable(original.name, original.tags)}};
  });
  std::vector<Symbol> outputs;
  for (const NodeEntry& entry : EntriesOf(within)) {
    const DType type = output_types[outputs.size()];
    const Symbol output = SymbolFrom({entry});
    const Attributes settings = {{"dtype", std::string(NameOf(type))}};
    outputs.push_back(IsOtherFloat(type)
                          ? Symbol::Apply("Cast", entry.node->name + "_cast", {output}, settings)
                          : output);
  }
  return Symbol::Group(outputs);
}

template <class T>
std::map<std::string, T> ByVariable(const Symbol& symbol, const Inferred<T>& inferred) {
  std::map<std::string, T> facts = ByName(symbol.ListArguments(), inferred.arguments);
  facts.merge(ByName(symbol.ListAuxiliaryStates(), inferred.aux_states));
  return facts;
}

}  // namespace

const NDArray& HeldPredictor::Input(const std::string& name) const {
  Require(!weight_shapes.contains(name), "'", name,
          "' is a weight; to set it, list it among the inputs of MXPredCreate");
  const ArrayMap& arguments = executor.arg_dict();
  if (const auto found = arguments.find(name); found != arguments.end()) return found->second;
  std::vector<std::string> inputs;
  for (const auto& [other, array] : arguments) {
    if (!weight_shapes.contains(other)) inputs.push_back(other);
  }
  Fail("the symbol has no input '", name, "'; ", SuggestName(name, inputs));
}

const NDArray& HeldPredictor::Output(uint32_t index) const {
  const std::vector<NDArray>& outputs = executor.outputs();
  Require(index < outputs.size(), "index is ", index, ", but there are ", outputs.size(),
          " outputs");
  return outputs[index];
}

void HeldPredictor::RequireValues() const {
  if (missing->empty()) return;
  Fail("'", *missing->begin(), "' has no value: it is not among the parameters or the inputs, ",
       "and MXPredSetInput has not set it");
}

HeldPredictor HeldPredictor::Reshape(ShapeMap shapes) const {
  std::erase_if(shapes,
                [this](const auto& entry) { return !executor.arg_dict().contains(entry.first); });
  // Naming the weights makes an input that does not suit them an error.
  for (const auto& [name, shape] : weight_shapes) shapes[name] = shape;
  return {executor.Reshape(shapes, {.partial_shaping = true, .allow_up_sizing = true}),
          weight_shapes, missing};
}

LoadedModel::LoadedModel(const Symbol& symbol, const std::vector<NamedArray>& params, Context ctx,
                         const ShapeMap& input_shapes, const TypeMap& input_types)
    : ctx_(ctx) {
  const ArrayMap stored = WithoutPrefixes(params);
  const std::set<std::string> labels = ListLabels(symbol);
  for (const Graph::Value& value : Graph(symbol).values) {
    if (!value.is_variable) continue;
    const std::string& name = value.name;
    const bool is_label = labels.contains(name) || name.ends_with("label");
    if (input_shapes.contains(name)) {
      shapes_[name] = input_shapes.at(name);
      if (!is_label) types_[name] = DType::kFloat32;
      if (stored.contains(name)) first_values_[name] = stored.at(name);
    } else if (!is_label && stored.contains(name)) {
      shapes_[name] = (weights_[name] = AsWeight(stored.at(name))).shape();
      continue;
    } else if (!is_label) {
      missing_.insert(name);
    }
    if (input_types.contains(name)) types_[name] = input_types.at(name);
  }
  symbol_ = InFloat32Within(symbol, types_);
  for (const auto& [name, weight] : weights_) types_[name] = weight.dtype();
  shapes_ = ByVariable(symbol_, symbol_.InferShape(shapes_));
  types_ = ByVariable(symbol_, symbol_.InferType(types_));
  symbol_ = FoldBatchNorm(symbol_, weights_);
  for (auto& [name, weight] : weights_) weight = OnContext(weight, ctx);
}

HeldPredictor LoadedModel::Bind() const {
  const auto provide = [this](const std::vector<std::string>& names) {
    ArrayMap arrays;
    for (const std::string& name : names) {
      if (weights_.contains(name)) {
        arrays[name] = weights_.at(name);
        continue;
      }
      const NDArray& array = arrays[name] = NDArray(shapes_.at(name), ctx_, types_.at(name));
      const NDArray first = first_values_.contains(name) ? first_values_.at(name) : NDArray();
      const bool fits = first.shape() == array.shape() && first.dtype() == array.dtype();
      fits ? first.CopyTo(array) : array.SetZero();
    }
    return arrays;
  };
  const BindArrays arrays{provide(symbol_.ListArguments()), provide(symbol_.ListAuxiliaryStates())};
  HeldPredictor predictor{.executor = Executor(symbol_, arrays, {.ctx = ctx_}),
                          .missing = std::make_shared<std::set<std::string>>(missing_)};
  for (const auto& [name, weight] : weights_) predictor.weight_shapes[name] = weight.shape();
  return predictor;
}

}  // namespace shoal::capi
