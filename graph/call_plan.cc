#include "graph/call_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <shoal/engine/error.h>

#include "engine/cpu_threads.h"
#include "graph/node.h"
#include "ops/registry.h"

namespace shoal {
namespace {

std::unique_ptr<OperatorProperty> MakeCalledProperty(const CallSignature& signature) {
  Attributes settings = signature.settings;
  std::erase_if(settings, [](const auto& setting) {
    return setting.first.starts_with("__") && setting.first.ends_with("__");
  });
  return MakePropertyForInputs(signature.type, std::move(settings), signature.inputs.size());
}

bool Requests(const std::vector<Resource>& resources, Resource resource) {
  return std::ranges::find(resources, resource) != resources.end();
}

// An operator's inference may replace what it was given, instead of objecting.
void RequireMatch(const std::string& name, const NDArray& array, const TensorSpec& spec) {
  Require(array.shape() == spec.shape && array.dtype() == spec.dtype, name, " is ", array.dtype(),
          " ", array.shape(), " but must be ", spec);
}

std::vector<TensorSpec> SpecsOf(const std::vector<Shape>& shapes,
                                const std::vector<std::optional<DType>>& types) {
  std::vector<TensorSpec> specs;
  specs.reserve(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    specs.push_back({shapes[i], types.at(i).value_or(DType::kFloat32)});
  }
  return specs;
}

}  // namespace

CallPlan::CallPlan(const CallSignature& signature)
    : type(signature.type),
      settings(signature.settings),
      ctx(signature.ctx),
      engine(signature.engine),
      property(MakeCalledProperty(signature)),
      input_names(property->ListArguments()),
      output_names(property->ListOutputs()),
      visible_outputs(property->NumVisibleOutputs()),
      backward_needs(property->DeclareBackwardDependency()),
      is_random(Requests(property->ForwardResource(), Resource::kRandom) ||
                Requests(property->BackwardResource(), Resource::kRandom)) {
  setup.ctx = ctx.type == DeviceType::kPinned ? Context::Cpu() : ctx;
  setup.needs_gradient = signature.needs_gradient;
  setup.needs_gradient.resize(input_names.size());
  differentiated = std::count(setup.needs_gradient.begin(), setup.needs_gradient.end(), true) > 0;
  for (std::string& aux : property->ListAuxiliaryStates()) input_names.push_back(std::move(aux));
  CheckCounts(signature);
  InferOperands(signature);
}

void CallPlan::CheckCounts(const CallSignature& signature) const {
  Require(signature.inputs.size() == input_names.size(), "it takes ", input_names.size(),
          " inputs (", fmt::format("{}", fmt::join(input_names, ", ")), "), but got ",
          signature.inputs.size());
  const std::vector<NDArray>& given = signature.given_outputs;
  Require(given.empty() || std::ssize(given) == visible_outputs, "it has ", visible_outputs,
          " outputs, but got ", given.size(), " arrays for them");
}

void CallPlan::InferOperands(const CallSignature& signature) {
  const std::vector<NDArray>& inputs = signature.inputs;
  const std::vector<NDArray>& given = signature.given_outputs;
  const size_t count = setup.needs_gradient.size();
  OperandShapes shapes{.outputs = std::vector<Shape>(output_names.size())};
  OperandTypes types{.outputs = std::vector<std::optional<DType>>(output_names.size())};
  for (size_t i = 0; i < inputs.size(); ++i) {
    Require(inputs[i].shape().known(), input_names[i], " has shape ", inputs[i].shape(),
            "; operators take no empty arrays");
    (i < count ? shapes.inputs : shapes.aux_states).push_back(inputs[i].shape());
    (i < count ? types.inputs : types.aux_states).emplace_back(inputs[i].dtype());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].is_null()) continue;
    shapes.outputs[i] = given[i].shape();
    types.outputs[i] = given[i].dtype();
  }
  // As in a graph, what an operator has learnt may let it infer more.
  for (std::vector<Shape> before; !property->InferShape(shapes) && before != shapes.outputs;) {
    before = shapes.outputs;
  }
  property->InferType(types);
  setup.inputs = SpecsOf(shapes.inputs, types.inputs);
  setup.outputs = SpecsOf(shapes.outputs, types.outputs);
  setup.aux_states = SpecsOf(shapes.aux_states, types.aux_states);

  for (size_t i = 0; i < inputs.size(); ++i) {
    RequireMatch(input_names[i], inputs[i],
                 i < count ? setup.inputs[i] : setup.aux_states[i - count]);
  }
  for (size_t i = 0; i < output_names.size(); ++i) {
    const Shape& shape = setup.outputs[i].shape;
    Require(shape.known() && shape.size() > 0, "cannot infer the shape of ", output_names[i],
            " beyond ", shape, "; give it in the settings, or give an array for the output");
    if (i < given.size() && !given[i].is_null()) {
      RequireMatch(output_names[i], given[i], setup.outputs[i]);
    }
  }
}

std::shared_ptr<CallKernel> CallPlan::Kernel() const {
  // A user's kernel may keep state from Forward for Backward, as it can in an executor.
  if (differentiated && !Registry::Builtin().factories().contains(type)) return MakeKernel();
  const std::lock_guard lock(mutex_);
  if (kernel_ == nullptr) kernel_ = MakeKernel();
  return kernel_;
}

std::shared_ptr<CallKernel> CallPlan::MakeKernel() const {
  const ScopedCpuThreads threads(engine.cpu_threads());
  std::unique_ptr<Operator> op = property->CreateOperatorEx(setup);
  Require(op != nullptr, "it made no kernel for ", ctx);
  const auto has_room = [](int64_t bytes, const std::vector<Resource>& resources) {
    return bytes == 0 || Requests(resources, Resource::kTempSpace);
  };
  Require(
      has_room(op->ForwardWorkspaceBytes(), property->ForwardResource()) &&
          (!differentiated || has_room(op->BackwardWorkspaceBytes(), property->BackwardResource())),
      "its kernel needs a workspace, but it does not request Resource::kTempSpace");
  return std::make_shared<CallKernel>(CallKernel{std::move(op)});
}

NDArray CallPlan::Allocate(const TensorSpec& spec) const {
  return NDArray(spec.shape, ctx, spec.dtype, engine);
}

}  // namespace shoal
