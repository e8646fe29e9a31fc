#pragma once

#include "ops/heap.h"
#include "ops/portable.h"
#include "ops/vision.h"

namespace shoal {

// The boxes of one image.
struct Boxes {
  using Format = SuppressionPlan::Format;

  // Along axis 0 or 1: the lower edge, or else the upper.
  SHOAL_KERNEL float Edge(int64_t box, int axis, bool lower) const {
    const float* at = rows + box * width + plan.coordinates + axis;
    if (plan.in == Format::kCorner) return at[lower ? 0 : 2];
    return at[0] + (lower ? -at[2] : at[2]) / 2;
  }

  SHOAL_KERNEL float Shared(int64_t a, int64_t b) const {
    float area = 1;
    for (int axis = 0; axis < 2; ++axis) {
      area *= fmaxf(0, fminf(Edge(a, axis, false), Edge(b, axis, false)) -
                           fmaxf(Edge(a, axis, true), Edge(b, axis, true)));
    }
    return area;
  }

  SHOAL_KERNEL float ClassOf(int64_t box) const { return truncf(rows[box * width + plan.id]); }

  SHOAL_KERNEL bool IsValid(int64_t box) const {
    return rows[box * width + plan.score] > plan.score_threshold &&
           (plan.id < 0 || ClassOf(box) != static_cast<float>(plan.background));
  }

  SHOAL_KERNEL bool Conflict(int64_t a, int64_t b) const {
    if (!plan.across_classes && plan.id >= 0 && ClassOf(a) != ClassOf(b)) return false;
    const float shared = Shared(a, b);
    return shared / (Shared(a, a) + Shared(b, b) - shared) > plan.overlap_threshold;
  }

  // Fills `kept` with the survivors, and then with -1.
  SHOAL_KERNEL void Suppress(int64_t count, int64_t* scratch, int64_t* kept) const {
    int64_t valid = 0;
    for (int64_t box = 0; box < count; ++box) {
      kept[box] = -1;
      if (IsValid(box)) scratch[valid++] = box;
    }
    IndexHeap heap(rows + plan.score, width, /*ascending=*/false, scratch, valid);
    int64_t survivors = 0;
    for (int64_t rank = 0; rank < valid && (plan.most < 0 || rank < plan.most); ++rank) {
      const int64_t box = heap.Pop();
      int64_t rival = 0;
      while (rival < survivors && !Conflict(kept[rival], box)) ++rival;
      if (rival == survivors) kept[survivors++] = box;
    }
  }

  // As in MXNet, a box whose first coordinate is negative keeps its format.
  SHOAL_KERNEL float Output(int64_t box, int64_t column) const {
    const int64_t place = column - plan.coordinates;
    if (plan.in == plan.out || place < 0 || place >= 4 ||
        rows[box * width + plan.coordinates] < 0) {
      return rows[box * width + column];
    }
    const float lower = Edge(box, static_cast<int>(place % 2), true);
    const float upper = Edge(box, static_cast<int>(place % 2), false);
    if (plan.out == Format::kCorner) return place < 2 ? lower : upper;
    return place < 2 ? (lower + upper) / 2 : upper - lower;
  }

  SuppressionPlan plan;
  const float* rows;
  int64_t width;
};

template <class Device>
class SuppressionKernel final : public PortableKernel<Device> {
 public:
  SuppressionKernel(const SuppressionPlan& plan, const OperatorSetup& setup)
      : plan_(plan), boxes_(Lines::Along(setup.inputs[0].shape, setup.inputs[0].shape.ndim() - 2)) {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const SuppressionPlan plan = plan_;
    const int64_t count = boxes_.length;
    const int64_t width = boxes_.inner;
    const float* data = args.inputs[0].data();
    float* output = args.outputs[0].data();
    auto* kept = args.outputs[1].data<int64_t>();
    auto* scratch = reinterpret_cast<int64_t*>(context.workspace);
    Device::ForEach(context.run, boxes_.outer, count * 64, [=] SHOAL_KERNEL(int64_t image) {
      Boxes{plan, data + image * count * width, width}.Suppress(count, scratch + image * count,
                                                                kept + image * count);
    });
    Device::ForEach(context.run, args.outputs[0].size(), 2, [=] SHOAL_KERNEL(int64_t i) {
      const int64_t row = i / width;
      const Boxes boxes{plan, data + row / count * count * width, width};
      output[i] = kept[row] < 0 ? -1 : boxes.Output(kept[row], i % width);
    });
  }

  // As in MXNet, a change of format is passed over.
  void Backward(const OpContext& context, const BackwardArgs& args) override {
    this->ZeroGradients(context, args.input_grads);
    const int64_t count = boxes_.length;
    const int64_t width = boxes_.inner;
    const auto* kept = args.outputs[1].data<int64_t>();
    const float* dy = args.output_grads[0].data();
    float* dx = args.input_grads[0].data();
    Device::ForEach(context.run, args.input_grads[0].size(), 2, [=] SHOAL_KERNEL(int64_t i) {
      const int64_t row = i / width;
      if (kept[row] >= 0) dx[(row / count * count + kept[row]) * width + i % width] = dy[i];
    });
  }

  int64_t ForwardWorkspaceBytes() const override { return boxes_.outer * boxes_.length * 8; }

 private:
  SuppressionPlan plan_;
  Lines boxes_;
};

}  // namespace shoal
