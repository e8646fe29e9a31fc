// The registry of operators, symbols and executors.
#include <shoal/engine/error.h>
#include <shoal/graph/executor.h>
#include <shoal/ops/operator_property.h>

#include "blocking.h"
#include "graph/node.h"
#include "worker/drawing.h"
#include "worker/model.h"

namespace shoal::python {
namespace {

using Texts = std::map<std::string, std::string>;

// The inputs, and the number of visible outputs.
std::pair<std::vector<std::string>, int> ListOperands(const std::string& op,
                                                      const Attributes& settings) {
  const std::unique_ptr<OperatorProperty> property = OperatorProperty::Create(op);
  property->Init(settings);
  std::vector<std::string> inputs = property->ListArguments();
  for (std::string& aux : property->ListAuxiliaryStates()) inputs.push_back(std::move(aux));
  return {inputs, property->NumVisibleOutputs()};
}

void BindRegistry(nb::module_& module) {
  nb::class_<SettingInfo>(module, "Setting")
      .def_ro("name", &SettingInfo::name)
      .def_ro("type", &SettingInfo::type)
      .def_ro("required", &SettingInfo::required)
      .def_ro("default", &SettingInfo::default_value)
      .def_ro("help", &SettingInfo::help);
  nb::class_<OperatorProperty>(module, "Operator")
      .def_prop_ro("name", &OperatorProperty::TypeString)
      .def_prop_ro("help", &OperatorProperty::Help)
      .def_prop_ro("settings", &OperatorProperty::ListSettings, nb::rv_policy::move)
      .def_prop_ro("count_setting", &OperatorProperty::InputCountSetting)
      .def_prop_ro("usual_inputs", &OperatorProperty::ListArguments);
  module.def("list_operators", OperatorProperty::ListTypes)
      .def("find_operator", OperatorProperty::Create)
      .def("list_operands", ListOperands);
}

std::tuple<ShapeMap, ShapeMap, ShapeMap> InferShapes(const Symbol& symbol, const ShapeMap& known) {
  const Inferred<Shape> shapes = symbol.InferShape(known);
  return {ByName(symbol.ListArguments(), shapes.arguments),
          ByName(symbol.ListOutputs(), shapes.outputs),
          ByName(symbol.ListAuxiliaryStates(), shapes.aux_states)};
}

std::string Draw(const Symbol& symbol, const ShapeMap& known) {
  const ShapeMap shapes =
      known.empty() ? ShapeMap() : std::get<1>(InferShapes(symbol.GetInternals(), known));
  std::ostringstream dot;
  DrawGraph(symbol, shapes, {}, dot);
  return dot.str();
}

void BindSymbol(nb::module_& module) {
  nb::class_<Symbol>(module, "Symbol")
      .def_static("variable", &Symbol::Variable)
      .def_static("apply", &Symbol::Apply)
      .def_static("group", &Symbol::Group)
      .def_static("from_json", [](const std::string& json) { return Symbol::FromJson(json); })
      .def("to_json", &Symbol::ToJson)
      .def("to_dot", Draw)
      .def("list_arguments", &Symbol::ListArguments)
      .def("list_auxiliary_states", &Symbol::ListAuxiliaryStates)
      .def("list_outputs", &Symbol::ListOutputs)
      .def("variable_attributes", &Symbol::ListVariableAttributes)
      .def("get_internals", &Symbol::GetInternals)
      .def("output_named", &Symbol::GetOutput)
      .def("output_at", OutputAt)
      .def("infer_shape", InferShapes);
}

Executor Bind(const Symbol& symbol, const ShapeMap& shapes, const Texts& types, int request,
              const std::set<std::string>& frozen, const std::string& ctx,
              const Texts& group_to_ctx, const std::string& compute_type, bool recompute) {
  BindInputs inputs{.shapes = shapes, .request = static_cast<OpRequest>(request), .frozen = frozen};
  for (const auto& [name, type] : types) inputs.types[name] = ParseType(type);
  BindOptions options{
      .ctx = ParseContext(ctx), .compute_type = ParseType(compute_type), .recompute = recompute};
  for (const auto& [group, place] : group_to_ctx) options.group_to_ctx[group] = ParseContext(place);
  return Executor::SimpleBind(symbol, inputs, options);
}

// Executors that share an arena are for one thread at a time, which the GIL sees to. They only
// queue work.
void BindExecutor(nb::module_& module) {
  constexpr auto kCopy = nb::rv_policy::copy;
  nb::class_<Executor>(module, "Executor")
      .def_static("bind", Bind, Blocks())
      .def("forward", &Executor::Forward)
      .def("backward", [](Executor& executor,
                          const OptionalArrays& given) { executor.Backward(WithNulls(given)); })
      .def("reshape",
           [](const Executor& executor, const ShapeMap& shapes) {
             return executor.Reshape(shapes, {.partial_shaping = true, .allow_up_sizing = true});
           })
      .def("set_random_position",
           [](Executor& executor, uint64_t seed, uint64_t step, uint64_t first_sample) {
             executor.SetRandomPosition({seed, step, first_sample});
           })
      .def_prop_ro("outputs", &Executor::outputs, kCopy)
      .def_prop_ro("arg_dict", &Executor::arg_dict, kCopy)
      .def_prop_ro("grad_dict", &Executor::grad_dict, kCopy)
      .def_prop_ro("aux_dict", &Executor::aux_dict, kCopy);
}

}  // namespace

void BindGraphs(nb::module_& module) {
  BindRegistry(module);
  BindSymbol(module);
  BindExecutor(module);
}

}  // namespace shoal::python
