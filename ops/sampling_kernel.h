#pragma once

#include "ops/portable.h"
#include "ops/vision.h"

namespace shoal {

// Where each pixel of the output lies in the input, and the four pixels around that.
struct Sampling {
  struct Side {
    // The inverse of a resize's map from input to output.
    SHOAL_KERNEL float Resized(int64_t position, bool by_corners) const {
      const auto at = static_cast<float>(position);
      if (output == 1) return 0;
      if (by_corners) return at * ((input - 1.0F) / (output - 1.0F));
      return fminf(fmaxf((at + 0.5F) * (1.0F * input / output) - 0.5F, 0), input - 1.0F);
    }
    // A warp works in coordinates from -1 to 1.
    SHOAL_KERNEL float Centred(int64_t position) const {
      return position * 2.0F / (output - 1.0F) - 1;
    }
    SHOAL_KERNEL float Radius() const { return (input - 1.0F) / 2; }

    int64_t input;
    int64_t output;
  };

  SHOAL_KERNEL int64_t output_pixels() const { return height.output * width.output; }

  // Calls visit(offset in the input, weight, its slope down, its slope across).
  template <class Visit>
  SHOAL_KERNEL void ForEachNeighbour(int64_t i, const Visit& visit) const {
    const int64_t plane = i / output_pixels();
    const int64_t row = i / width.output % height.output;
    float y = height.Resized(row, aligns_corners);
    float x = width.Resized(i % width.output, aligns_corners);
    if (maps != nullptr) {
      const float* map = maps + plane / channels * 6;
      const float u = width.Centred(i % width.output);
      const float v = height.Centred(row);
      x = (map[0] * u + map[1] * v + map[2] + 1) * width.Radius();
      y = (map[3] * u + map[4] * v + map[5] + 1) * height.Radius();
    }
    for (int corner = 0; corner < 4; ++corner) {
      const bool below = corner >= 2;
      const bool right = corner % 2 == 1;
      const float h = floorf(y) + (below ? 1 : 0);
      const float w = floorf(x) + (right ? 1 : 0);
      if (!(h >= 0 && h < height.input && w >= 0 && w < width.input)) continue;
      const float down = 1 - fabsf(y - h);
      const float across = 1 - fabsf(x - w);
      visit(
          (plane * height.input + static_cast<int64_t>(h)) * width.input + static_cast<int64_t>(w),
          down * across, below ? across : -across, right ? down : -down);
    }
  }

  int64_t channels;
  Side height;
  Side width;
  bool aligns_corners;
  const float* maps = nullptr;  // Null for a resize.
};

// For a loop over (an element of a map, the output, the element's number).
struct MapGradientTerm {
  SHOAL_KERNEL float operator()(At at) const {
    const bool across = at.c < 3;
    float slope = 0;
    sampling.ForEachNeighbour(at.b, [&](int64_t input, float /*weight*/, float by_y, float by_x) {
      slope += x[input] * (across ? by_x : by_y);
    });
    const Sampling::Side width = sampling.width;
    const Sampling::Side height = sampling.height;
    float factor = at.c % 3 == 0 ? width.Centred(at.b % width.output) : 1;
    if (at.c % 3 == 1) factor = height.Centred(at.b / width.output % height.output);
    return dy[at.b] * slope * factor * (across ? width : height).Radius();
  }

  Sampling sampling;
  const float* x;
  const float* dy;
};

template <class Device>
class SamplingKernel final : public PortableKernel<Device> {
 public:
  SamplingKernel(const ResizePlan& plan, const OperatorSetup& setup)
      : ordered_(setup.deterministic) {
    RequireFloats(setup.inputs[0]);
    const Shape& in = setup.inputs[0].shape;
    const Shape& out = setup.outputs[0].shape;
    sampling_ = {in[1], {in[2], out[2]}, {in[3], out[3]}, plan.aligns_corners};
  }

  SamplingKernel(const WarpPlan& /*plan*/, const OperatorSetup& setup)
      : SamplingKernel(ResizePlan{true}, setup) {
    warps_ = true;
    const Shape& out = setup.outputs[0].shape;
    const Shape all = {out[0], 6, out.Product(1, 4)};
    map_folding_ =
        Folding({Strided({all[0], 6, 1}).Broadcast(all),
                 Strided({all[0], 1, all[2]}).Broadcast(all), Strided({6, 1}).Broadcast(all)});
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const Sampling sampling = SamplingOf(args.inputs);
    const float* x = args.inputs[0].data();
    float* y = args.outputs[0].data();
    Device::ForEach(context.run, args.outputs[0].size(), 16, [=] SHOAL_KERNEL(int64_t i) {
      float sum = 0;
      sampling.ForEachNeighbour(
          i, [&](int64_t input, float weight, float, float) { sum += x[input] * weight; });
      y[i] = sum;
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    this->ZeroGradients(context, args.input_grads);
    const Sampling sampling = SamplingOf(args.inputs);
    const float* dy = args.output_grads[0].data();
    if (warps_ && args.input_grads[1].wanted()) {
      Fold<Device>(context, map_folding_, {}, args.input_grads[1].data(),
                   MapGradientTerm{sampling, args.inputs[0].data(), dy});
    }
    float* dx = args.input_grads[0].data();
    if (dx == nullptr) return;
    const int64_t pixels = sampling.height.output * sampling.width.output;
    Device::Scatter(context.run, ordered_, args.output_grads[0].size() / pixels, pixels,
                    [=] SHOAL_KERNEL(int64_t plane, int64_t pixel) {
                      const int64_t i = plane * pixels + pixel;
                      sampling.ForEachNeighbour(i, [&](int64_t input, float weight, float, float) {
                        Device::Add(dx + input, dy[i] * weight);
                      });
                    });
  }

  int64_t BackwardWorkspaceBytes() const override { return map_folding_.workspace_bytes(); }

 private:
  Sampling SamplingOf(std::span<const Tensor> inputs) const {
    Sampling sampling = sampling_;
    if (warps_) sampling.maps = inputs[1].data();
    return sampling;
  }

  bool ordered_;
  bool warps_ = false;
  Sampling sampling_{};
  Folding map_folding_;
};

}  // namespace shoal
