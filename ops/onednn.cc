#include "ops/onednn.h"

#include <array>

#include <shoal/engine/error.h>

namespace shoal::onednn {
namespace {

using Tag = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;

dnnl::memory Unbound(const Desc& desc) { return {desc, CpuEngine(), DNNL_MEMORY_NONE}; }

// The strides of memory whose axes are in `order`, outermost first.
Dims StridesOf(const Dims& dims, const std::vector<int>& order) {
  Dims strides(dims.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= dims[*axis];
  }
  return strides;
}

}  // namespace

const dnnl::engine& CpuEngine() {
  // Never destroyed: kernels may still be running while the program exits.
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

Desc DescOf(const TensorSpec& spec) {
  const Dims& dims = spec.shape.dims();
  const int ndim = spec.shape.ndim();
  const bool channels_last = ndim > 2 && spec.channel_block == dims[1];
  if (spec.channel_block == 1 || channels_last) {
    std::vector<int> order;
    for (int axis = 0; axis < ndim; ++axis) {
      if (!channels_last || axis != 1) order.push_back(axis);
    }
    if (channels_last) order.push_back(1);
    return {dims, kFloat, StridesOf(dims, order)};
  }
  constexpr std::array kBlocksOf8 = {Tag::aBc8b, Tag::aBcd8b, Tag::aBcde8b};
  constexpr std::array kBlocksOf16 = {Tag::aBc16b, Tag::aBcd16b, Tag::aBcde16b};
  Require(spec.channel_block == 8 || spec.channel_block == 16, "oneDNN has no layout for ", spec);
  return {dims, kFloat, (spec.channel_block == 8 ? kBlocksOf8 : kBlocksOf16).at(ndim - 3)};
}

Desc AnyLayout(const Dims& dims) { return {dims, kFloat, Tag::any}; }

dnnl::primitive_attr Attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

Call::Call(const dnnl::primitive_desc_base& description, const std::vector<Operand>& operands,
           WorkspaceLayout& workspace)
    : primitive_(description.get()),
      stream_(CpuEngine()),
      scratch_(Unbound(description.scratchpad_desc())),
      scratch_offset_(
          workspace.Reserve(static_cast<int64_t>(description.scratchpad_desc().get_size()))) {
  arguments_[DNNL_ARG_SCRATCHPAD] = scratch_;
  for (const Operand& operand : operands) {
    Binding binding{.ours = Unbound(operand.ours), .is_result = operand.is_result};
    const Desc theirs = description.query_md(dnnl::query::exec_arg_md, operand.argument);
    if (theirs != operand.ours) {
      binding.theirs = Unbound(theirs);
      binding.reorder = operand.is_result ? dnnl::reorder(binding.theirs, binding.ours)
                                          : dnnl::reorder(binding.ours, binding.theirs);
      binding.offset = workspace.Reserve(static_cast<int64_t>(theirs.get_size()));
    }
    arguments_[operand.argument] = binding.reorder ? binding.theirs : binding.ours;
    bindings_.push_back(std::move(binding));
  }
}

void Call::Run(std::initializer_list<const void*> memory, std::byte* workspace) {
  scratch_.set_data_handle(workspace + scratch_offset_);
  const void* const* next = memory.begin();
  for (Binding& binding : bindings_) {
    binding.ours.set_data_handle(const_cast<void*>(*next++));
    if (!binding.reorder) continue;
    binding.theirs.set_data_handle(workspace + binding.offset);
    if (!binding.is_result) binding.reorder.execute(stream_, binding.ours, binding.theirs);
  }
  primitive_.execute(stream_, arguments_);
  for (Binding& binding : bindings_) {
    if (binding.reorder && binding.is_result) {
      binding.reorder.execute(stream_, binding.theirs, binding.ours);
    }
  }
  stream_.wait();
}

}  // namespace shoal::onednn
