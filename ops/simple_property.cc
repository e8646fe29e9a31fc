#include "ops/simple_property.h"

#include <algorithm>

#include "ops/input_count.h"

namespace shoal {

std::vector<SettingInfo> SimpleProperty::ListSettings() const {
  // A new one, whose members still hold the defaults.
  const std::unique_ptr<OperatorProperty> fresh = Create(TypeString());
  return Settings::List<SimpleProperty&>(static_cast<SimpleProperty&>(*fresh));
}

void SimpleProperty::Init(const Attributes& settings) {
  Settings::Read(settings, *this);
  Complete();
  settings_ = settings;
}

bool SimpleProperty::InferShape(OperandShapes& shapes) const {
  for (const int input : traits_.same_shape) {
    AssignShape(traits_.arguments[input], shapes.inputs[input], shapes.outputs[0]);
    shapes.outputs[0] = shapes.inputs[input];
  }
  for (const int input : traits_.same_shape) shapes.inputs[input] = shapes.outputs[0];
  InferPartly(shapes);
  if (!std::ranges::all_of(shapes.inputs, &Shape::known)) return false;
  const Shapes outputs = OutputShapes(shapes.inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    AssignShape(traits_.outputs[i], shapes.outputs[i], outputs[i]);
  }
  return AllKnown(shapes);
}

bool SimpleProperty::InferType(OperandTypes& types) const {
  std::vector<std::optional<DType>*> shared;
  for (int i = 0; i < std::ssize(types.inputs); ++i) {
    if (std::ranges::count(traits_.inputs_of_any_type, i) == 0) shared.push_back(&types.inputs[i]);
  }
  for (int i = 0; i < std::ssize(types.outputs); ++i) {
    if (traits_.output_types.contains(i)) {
      types.outputs[i] = traits_.output_types.at(i);
    } else {
      shared.push_back(&types.outputs[i]);
    }
  }
  UnifyTypes(shared);
  const auto known = [](const std::optional<DType>& type) { return type.has_value(); };
  return std::ranges::all_of(types.inputs, known) && std::ranges::all_of(types.outputs, known);
}

void SimpleProperty::ChooseFormats(FormatChoice& choice) const {
  if (!traits_.any_layout) return;
  for (auto* specs : {&choice.inputs, &choice.outputs}) {
    for (TensorSpec& spec : *specs) spec.channel_block = choice.offered[0].channel_block;
  }
}

std::vector<Resource> SimpleProperty::ForwardResource() const {
  if (traits_.random) return {Resource::kTempSpace, Resource::kRandom};
  return {Resource::kTempSpace};
}

std::vector<InplacePair> SimpleProperty::ForwardInplaceOption() const {
  return std::vector<InplacePair>(traits_.forward_inplace ? 1 : 0, {0, 0});
}

std::vector<InplacePair> SimpleProperty::BackwardInplaceOption() const {
  return std::vector<InplacePair>(traits_.backward_inplace ? 1 : 0, {0, 0});
}

void SimpleProperty::NumberArguments(int64_t count) {
  RequireInputCount(count);
  traits_.arguments.clear();
  for (int64_t i = 0; i < count; ++i) traits_.arguments.push_back("arg" + std::to_string(i));
}

void SimpleProperty::AddHiddenOutput(const std::string& name, std::optional<DType> type) {
  if (type) traits_.output_types[NumOutputs()] = *type;
  traits_.outputs.push_back(name);
  ++traits_.hidden_outputs;
}

Shapes ShapesOf(const std::vector<TensorSpec>& specs) {
  Shapes shapes;
  shapes.reserve(specs.size());
  for (const TensorSpec& spec : specs) shapes.push_back(spec.shape);
  return shapes;
}

Shape ShapeOrOne(std::vector<int64_t> dims) {
  return dims.empty() ? Shape{1} : Shape(std::move(dims));
}

}  // namespace shoal
