#include "ops/concat.h"
#include "ops/cuda/gpu_kernel.h"
#include "ops/cuda/launch.cuh"

namespace shoal {
namespace {

// Between one input and its place in the output's rows.
template <class Word>
struct MoveWord {
  Word* part;
  Word* whole;
  int64_t part_row_words;
  int64_t whole_row_words;
  bool joins;

  __device__ void operator()(int64_t i) const {
    Word& place = whole[i / part_row_words * whole_row_words + i % part_row_words];
    if (joins) {
      place = part[i];
    } else {
      part[i] = place;
    }
  }
};

class ConcatGpu final : public GpuOperator {
 public:
  ConcatGpu(const ConcatParams& params, const OperatorSetup& setup) : rows_(params, setup) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    Move(context.run, args.inputs, args.outputs[0], /*joins=*/true);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    Move(context.run, args.input_grads, args.output_grads[0], /*joins=*/false);
  }

 private:
  void Move(const RunContext& run, std::span<const Tensor> parts, const Tensor& whole,
            bool joins) const {
    std::byte* place = whole.data<std::byte>();
    for (size_t i = 0; i < parts.size(); place += rows_.input_row_bytes[i++]) {
      if (parts[i].memory == nullptr) continue;
      const int64_t bytes = rows_.input_row_bytes[i];
      const uintptr_t offsets = reinterpret_cast<uintptr_t>(parts[i].memory) |
                                reinterpret_cast<uintptr_t>(place) | bytes | rows_.output_row_bytes;
      const auto try_words = [&]<class Word>(Word) {
        constexpr int64_t kBytes = sizeof(Word);
        if (offsets % kBytes != 0) return false;
        gpu::ForEach(run, rows_.rows * bytes / kBytes,
                     MoveWord<Word>{parts[i].data<Word>(), reinterpret_cast<Word*>(place),
                                    bytes / kBytes, rows_.output_row_bytes / kBytes, joins});
        return true;
      };
      try_words(uint4{}) || try_words(uint32_t{}) || try_words(uint16_t{}) || try_words(uint8_t{});
    }
  }

  ConcatRows rows_;
};

}  // namespace

void RegisterConcatGpu(Registry& registry) {
  registry.AddKernel<ConcatParams, ConcatGpu>(DeviceType::kGpu);
}

}  // namespace shoal
