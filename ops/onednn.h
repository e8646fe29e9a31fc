#pragma once

#include <dnnl.hpp>

#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include <shoal/ops/operator.h>

#include "ops/workspace.h"

// Shoal's use of oneDNN, and all that differs between its versions 2 and 3.

namespace shoal::onednn {

using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;

const dnnl::engine& CpuEngine();

Desc DescOf(const TensorSpec& spec);
// Leaves the layout to the primitive.
Desc AnyLayout(const Dims& dims);

// Attributes that take a primitive's scratch memory from our workspace.
dnnl::primitive_attr Attributes();

// Describes a primitive from the arguments of version 2's operation descriptor, which version 3
// takes directly. `hint` is the forward primitive's description, for a backward one.
template <class Primitive, class... Arguments, class... Hint>
typename Primitive::primitive_desc Describe(const std::tuple<Arguments...>& arguments,
                                            const dnnl::primitive_attr& attributes,
                                            const Hint&... hint) {
  return std::apply(
      [&](const auto&... each) -> typename Primitive::primitive_desc {
#if DNNL_VERSION_MAJOR >= 3
        return {CpuEngine(), each..., hint..., attributes};
#else
        return {typename Primitive::desc(each...), attributes, CpuEngine(), hint...};
#endif
      },
      arguments);
}

// A primitive ready to run on our memory. Where it wants an operand in another layout than ours,
// the operand is reordered through the workspace.
class Call {
 public:
  // One operand: its DNNL_ARG_ number, and how we store it.
  struct Operand {
    int argument;
    Desc ours;
    bool is_result = false;
  };

  // Takes what it needs from `workspace`.
  Call(const dnnl::primitive_desc_base& description, const std::vector<Operand>& operands,
       WorkspaceLayout& workspace);

  // `memory` is in the order of the operands; any beyond them is ignored.
  void Run(std::initializer_list<const void*> memory, std::byte* workspace);

 private:
  struct Binding {
    dnnl::memory ours;
    bool is_result;
    // These are set only if the layouts differ.
    dnnl::memory theirs;
    dnnl::reorder reorder;
    int64_t offset = 0;
  };

  dnnl::primitive primitive_;
  dnnl::stream stream_;
  std::vector<Binding> bindings_;
  dnnl::memory scratch_;
  int64_t scratch_offset_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

}  // namespace shoal::onednn
