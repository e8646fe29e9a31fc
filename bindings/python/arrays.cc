// Arrays and their files, direct calls, autograd and deferred compute.
#include <shoal/data/params.h>
#include <shoal/engine/error.h>
#include <shoal/graph/autograd.h>
#include <shoal/graph/deferred.h>
#include <shoal/graph/imperative.h>
#include <shoal/worker/initialize.h>

#include "blocking.h"
#include "sharing.h"

namespace shoal::python {
namespace {

using NamedArrays = std::vector<std::pair<std::string, NDArray>>;

std::string NameContext(const NDArray& array) {
  const Context ctx = array.ctx();
  if (ctx.is_gpu()) return StrCat("gpu:", ctx.id);
  return ctx.type == DeviceType::kCpu && ctx.id > 0 ? StrCat("cpu:", ctx.id) : "cpu";
}

NDArray Allocate(const Shape& shape, const std::string& ctx, const std::string& dtype) {
  return NDArray(shape, ParseContext(ctx), ParseType(dtype));
}

void Copy(const NDArray& source, const NDArray& target) {
  ApartFrom({target}, source).CopyTo(target);
  WaitIfShared({source, target});
}

std::vector<NDArray> Call(const std::string& op, const std::vector<NDArray>& inputs,
                          const Attributes& settings, const std::vector<NDArray>& outputs,
                          const std::optional<std::string>& ctx) {
  CallOptions options{.outputs = outputs};
  if (ctx) options.ctx = ParseContext(*ctx);
  if (deferred::IsDeferring()) return InvokeAll(op, inputs, settings, options);
  std::vector<NDArray> operands = inputs;
  for (NDArray& operand : operands) operand = ApartFrom(outputs, operand);
  std::vector<NDArray> results = InvokeAll(op, operands, settings, options);
  WaitIfShared(inputs);
  WaitIfShared(outputs);
  return results;
}

NamedArrays Load(const std::filesystem::path& path) {
  NamedArrays arrays;
  for (const auto& [name, array] : LoadParams(path)) {
    if (!array.is_null()) arrays.emplace_back(name, array);
  }
  return arrays;
}

void Save(const std::filesystem::path& path, const NamedArrays& arrays) {
  std::vector<NamedArray> named;
  for (const auto& [name, array] : arrays) named.push_back({name, array});
  SaveParams(path, named);
}

void BindAutograd(nb::module_& module) {
  module.def("is_recording", autograd::IsRecording)
      .def("set_recording", autograd::SetRecording)
      .def("is_training", autograd::IsTraining)
      .def("set_training", autograd::SetTraining)
      .def(
          "attach_gradient",
          [](const NDArray& variable, bool adds) {
            autograd::AttachGradient(variable, adds ? OpRequest::kAdd : OpRequest::kWrite);
          },
          Blocks())
      .def("gradient_of",
           [](const NDArray& variable) {
             const NDArray gradient = autograd::GradientOf(variable);
             return gradient.is_null() ? std::nullopt : std::optional(gradient);
           })
      .def(
          "backward",
          [](const std::vector<NDArray>& heads, const OptionalArrays& given, bool retain) {
            autograd::Backward(heads, {WithNulls(given), retain});
          },
          Blocks())
      .def(
          "gradients",
          [](const std::vector<NDArray>& heads, const std::vector<NDArray>& variables,
             const OptionalArrays& given, bool retain) {
            return autograd::Gradients(heads, variables, {WithNulls(given), retain});
          },
          Blocks());
}

void BindDeferred(nb::module_& module) {
  module.def("set_deferring", deferred::SetDeferring)
      .def("set_variable",
           nb::overload_cast<const NDArray&, const std::string&>(deferred::SetVariable))
      .def("is_computed", deferred::IsComputed)
      .def("deferred_symbol", deferred::GetSymbol);
}

}  // namespace

void BindArrayClass(nb::module_& module) {
  nb::class_<NDArray>(module, "Array")
      .def_prop_ro("shape", &NDArray::shape)
      .def_prop_ro("dtype", [](const NDArray& array) { return StrCat(array.dtype()); })
      .def_prop_ro("ctx", NameContext)
      .def("reshape", &NDArray::Reshape)
      .def("slice", &NDArray::Slice)
      .def("detach", &NDArray::Detach, Blocks())
      .def("copy_to", Copy, Blocks())
      .def("set_zero", &NDArray::SetZero, Blocks())
      .def("wait", WaitUntilIdle, Blocks())
      .def("lend", Lend);

  using nb::arg;
  module.def("allocate", Allocate, Blocks())
      .def("borrow", Borrow)
      .def("invoke", Call, arg(), arg(), arg(), arg(), arg().none(), Blocks())
      .def(
          "initialize",
          [](const std::string& name, const NDArray& array, const std::string& initializer,
             uint64_t seed) {
            Initialize(name, array, {initializer, seed});
          },
          Blocks())
      .def(
          "wait_all", [] { Engine::Default().WaitForAll(); }, Blocks())
      .def("seed", SeedRandom)
      .def("gpu_count", GpuCount, Blocks())
      .def("load_params", Load, Blocks())
      .def("save_params", Save, Blocks());
  BindAutograd(module);
  BindDeferred(module);
}

}  // namespace shoal::python
