#include "graph/gradient_sum.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ops/sum.h"

namespace shoal {
namespace {

void AddInto(const NDArray& total, const NDArray& part) {
  if (!CanSum(total.dtype())) {
    RunPlainCall({"elemwise_add", {total, part}, {}, {.outputs = {total}}});
    return;
  }
  Task task{.ctx = total.ctx(), .reads = {total.var(), part.var()}, .writes = {total.var()}};
  total.engine().Push(std::move(task), [total, part](const RunContext& run) {
    const std::array<const void*, 2> terms = {total.bytes(), part.bytes()};
    SumInOrder(run, total.dtype(), total.size(), terms, total.bytes());
  });
}

template <class T>
void Fill(const NDArray& array, T value) {
  std::fill_n(reinterpret_cast<T*>(array.bytes()), array.size(), value);
}

}  // namespace

GradientSum::GradientSum(TensorSpec spec, Context ctx, Engine& engine)
    : spec_(std::move(spec)), ctx_(ctx), engine_(&engine) {}

GradientSum::GradientSum(const NDArray& target, OpRequest request)
    : spec_{target.shape(), target.dtype()},
      ctx_(target.ctx()),
      engine_(&target.engine()),
      sum_(target),
      started_(request == OpRequest::kAdd) {}

const NDArray& GradientSum::Memory() {
  if (sum_.is_null()) sum_ = NDArray(spec_.shape, ctx_, spec_.dtype, *engine_);
  return sum_;
}

bool GradientSum::StartsWith(int64_t size) {
  if (started_ || size != spec_.shape.size()) return false;
  started_ = true;
  return true;
}

const NDArray& GradientSum::Total() {
  if (!std::exchange(started_, true)) Memory().SetZero();
  return Memory();
}

std::optional<KernelOperand> GradientSum::Claim(int64_t offset, const Shape& shape, Context ctx,
                                                bool can_add) {
  if (ctx != ctx_) return std::nullopt;
  if (StartsWith(shape.size())) return KernelOperand{Memory(), OpRequest::kWrite};
  if (!can_add) return std::nullopt;
  return KernelOperand{WindowOf(Total(), offset, shape), OpRequest::kAdd};
}

void GradientSum::Add(int64_t offset, const NDArray& part) {
  if (StartsWith(part.size())) return part.CopyTo(Memory());
  AddInto(WindowOf(Total(), offset, part.shape()), OnContext(part, ctx_));
}

NDArray HostOnesLike(const NDArray& like) {
  // No task knows of a new host array, so it can be filled here.
  NDArray ones(like.shape(), Context::Cpu(), like.dtype(), like.engine());
  switch (like.dtype()) {
    case DType::kFloat32:
      Fill(ones, 1.0F);
      break;
    case DType::kFloat64:
      Fill(ones, 1.0);
      break;
    case DType::kFloat16:
      Fill<uint16_t>(ones, 0x3C00);
      break;
    case DType::kBfloat16:
      Fill<uint16_t>(ones, 0x3F80);
      break;
    default:
      Fail("Backward: a head of type ", like.dtype(), " needs a head gradient");
  }
  return ones;
}

}  // namespace shoal
