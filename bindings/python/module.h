#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <shoal/engine/ndarray.h>

// The private extension shoal._core. shoal/_core.pyi describes it.
namespace shoal::python {

namespace nb = nanobind;

void BindArrayClass(nb::module_& module);
void BindGraphs(nb::module_& module);
void BindStores(nb::module_& module);
void BindTraining(nb::module_& module);

// Both throw for a text that names none. Contexts are "cpu", "cpu:1", "gpu" and "gpu:1".
DType ParseType(const std::string& name);
Context ParseContext(const std::string& name);

// For arguments in which None stands for a null array.
using OptionalArrays = std::vector<std::optional<NDArray>>;
std::vector<NDArray> WithNulls(const OptionalArrays& arrays);

}  // namespace shoal::python

// A shape is a sequence of integers, and comes back as a tuple.
template <>
struct nanobind::detail::type_caster<shoal::Shape> {
  NB_TYPE_CASTER(shoal::Shape, const_name("tuple[int, ...]"))

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    make_caster<std::vector<int64_t>> dims;
    if (!dims.from_python(source, flags, cleanup)) return false;
    value = shoal::Shape(std::move(dims.value));
    return true;
  }

  static handle from_cpp(const shoal::Shape& shape, rv_policy policy,
                         cleanup_list* cleanup) noexcept {
    const object dims =
        steal(make_caster<std::vector<int64_t>>::from_cpp(shape.dims(), policy, cleanup));
    return dims.is_valid() ? PyList_AsTuple(dims.ptr()) : nullptr;
  }
};
