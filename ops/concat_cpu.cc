#include <cstring>

#include "ops/concat.h"
#include "ops/cpu_kernel.h"

namespace shoal {
namespace {

class ConcatCpu final : public Operator {
 public:
  ConcatCpu(const ConcatParams& params, const OperatorSetup& setup) : rows_(params, setup) {}

  void Forward(const OpContext& /*context*/, const ForwardArgs& args) override {
    ForEachRow(args.inputs, args.outputs[0], [](std::byte* part, std::byte* whole, int64_t bytes) {
      std::memcpy(whole, part, bytes);
    });
  }

  void Backward(const OpContext& /*context*/, const BackwardArgs& args) override {
    ForEachRow(
        args.input_grads, args.output_grads[0],
        [](std::byte* part, std::byte* whole, int64_t bytes) { std::memcpy(part, whole, bytes); });
  }

 private:
  template <class Move>
  void ForEachRow(std::span<const Tensor> parts, const Tensor& whole, Move move) const {
    ParallelItems(rows_.rows, rows_.output_row_bytes / 4, [=, this](int64_t row) {
      std::byte* place = whole.data<std::byte>() + row * rows_.output_row_bytes;
      for (size_t i = 0; i < parts.size(); ++i) {
        const int64_t bytes = rows_.input_row_bytes[i];
        if (parts[i].memory != nullptr)
          move(parts[i].data<std::byte>() + row * bytes, place, bytes);
        place += bytes;
      }
    });
  }

  ConcatRows rows_;
};

}  // namespace

void RegisterConcatCpu(Registry& registry) {
  registry.AddKernel<ConcatParams, ConcatCpu>(DeviceType::kCpu);
}

}  // namespace shoal
