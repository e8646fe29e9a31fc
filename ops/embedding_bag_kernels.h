#pragma once

#include "ops/embedding_bag.h"
#include "ops/index.h"
#include "ops/numbers.h"
#include "ops/portable.h"

namespace shoal {

struct Bags {
  // Calls use(place in the indices, offset of its row, the bag's factor) for each row in the bag.
  template <class Use>
  SHOAL_KERNEL void Visit(int64_t bag, const Use& use) const {
    const int64_t begin = Confine(offsets.Whole(bag), count + 1, false);
    const int64_t end = Confine(offsets.Whole(bag + 1), count + 1, false);
    const float share = takes_mean && begin < end ? 1 / static_cast<float>(end - begin) : 1;
    for (int64_t place = begin; place < end; ++place) {
      const int64_t row = indices.Whole(place);
      if (0 <= row && row < rows) use(place, row * width, share);
    }
  }
  SHOAL_KERNEL float Scale(int64_t place) const { return scales != nullptr ? scales[place] : 1; }

  Numbers indices;
  Numbers offsets;
  const float* scales;
  int64_t count;
  int64_t rows;
  int64_t width;
  bool takes_mean;
};

template <class Device>
class EmbeddingBagKernel final : public PortableKernel<Device> {
 public:
  using enum EmbeddingBagPlan::Operand;

  EmbeddingBagKernel(const EmbeddingBagPlan& plan, const OperatorSetup& setup)
      : plan_(plan),
        weight_(setup.inputs[kWeight].shape),
        bags_(setup.outputs[0].shape[0]),
        strips_((weight_[1] + Device::kStrip - 1) / Device::kStrip),
        ordered_(setup.deterministic) {
    RequireFloats(setup.inputs[kWeight]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const Bags bags = BagsOf(args.inputs);
    const float* weight = args.inputs[kWeight].data();
    float* output = args.outputs[0].data();
    const int64_t strips = strips_;
    Device::ForEach(context.run, bags_ * strips, 16 * (1 + bags.count / bags_),
                    [=] SHOAL_KERNEL(int64_t item) {
                      const int64_t begin = item % strips * Device::kStrip;
                      const int64_t end = Confine(begin + Device::kStrip, bags.width + 1, false);
                      float* sum = output + item / strips * bags.width;
                      for (int64_t i = begin; i < end; ++i) sum[i] = 0;
                      bags.Visit(item / strips, [&](int64_t place, int64_t row, float share) {
                        const float factor = share * bags.Scale(place);
                        for (int64_t i = begin; i < end; ++i) sum[i] += factor * weight[row + i];
                      });
                    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    this->ZeroGradients(context, args.input_grads);
    if (args.input_grads[kWeight].wanted()) DifferentiateWeight(context, args);
    if (plan_.scaled && args.input_grads[kScales].wanted()) DifferentiateScales(context, args);
  }

  void DifferentiateWeight(const OpContext& context, const BackwardArgs& args) const {
    const Bags bags = BagsOf(args.inputs);
    const float* dy = args.output_grads[0].data();
    float* dw = args.input_grads[kWeight].data();
    Device::Scatter(context.run, ordered_, strips_, bags_,
                    [=] SHOAL_KERNEL(int64_t strip, int64_t bag) {
                      const int64_t begin = strip * Device::kStrip;
                      const int64_t end = Confine(begin + Device::kStrip, bags.width + 1, false);
                      bags.Visit(bag, [&](int64_t place, int64_t row, float share) {
                        const float factor = share * bags.Scale(place);
                        for (int64_t i = begin; i < end; ++i) {
                          Device::Add(dw + row + i, factor * dy[bag * bags.width + i]);
                        }
                      });
                    });
  }

  // As one group, since offsets that do not rise make bags overlap.
  void DifferentiateScales(const OpContext& context, const BackwardArgs& args) const {
    const Bags bags = BagsOf(args.inputs);
    const float* dy = args.output_grads[0].data();
    const float* weight = args.inputs[kWeight].data();
    float* ds = args.input_grads[kScales].data();
    Device::Scatter(context.run, ordered_, 1, bags_, [=] SHOAL_KERNEL(int64_t, int64_t bag) {
      bags.Visit(bag, [&](int64_t place, int64_t row, float share) {
        float sum = 0;
        for (int64_t i = 0; i < bags.width; ++i) sum += dy[bag * bags.width + i] * weight[row + i];
        Device::Add(ds + place, share * sum);
      });
    });
  }

 private:
  Bags BagsOf(std::span<const Tensor> inputs) const {
    return {Numbers(inputs[kIndices]),
            Numbers(inputs[kOffsets]),
            plan_.scaled ? inputs[kScales].data() : nullptr,
            inputs[kIndices].size(),
            weight_[0],
            weight_[1],
            plan_.mode == EmbeddingBagPlan::Mode::kMean};
  }

  EmbeddingBagPlan plan_;
  Shape weight_;
  int64_t bags_;
  int64_t strips_;
  bool ordered_;
};

}  // namespace shoal
