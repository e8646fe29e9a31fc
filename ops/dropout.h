#pragma once

#include <shoal/ops/operator.h>

#include "ops/host_device.h"
#include "ops/keep_mask.h"
#include "ops/settings.h"

namespace shoal {

// The second output is the mask: a uint8 for each element, or each slice along `axes`, that is 1
// where the element is kept.
struct DropoutParams {
  enum class Mode { kTraining, kAlways };
  float p = 0.5;
  Mode mode = Mode::kTraining;
  Shape axes;

  void Describe(Settings& settings) {
    settings.Optional("p", p, "The chance that an element is dropped.");
    settings.Choice("mode", mode, {"training", "always"}, "When to drop.");
    settings.Optional("axes", axes, "Axes along which the mask is shared.");
    settings.Ignored({"cudnn_off"});
  }

  bool Drops(bool is_train) const { return p > 0 && (is_train || mode == Mode::kAlways); }
  float KeptScale() const { return p < 1 ? 1 / (1 - p) : 0; }
};

// Draws a mask in blocks of four elements. A row's mask depends on its place in the job's whole
// batch, and so not on how the batch is divided.
struct DropoutMask {
  static constexpr int kMostAxes = 8;

  DropoutMask(const DropoutParams& params, const OperatorSetup& setup);

  SHOAL_HOST_DEVICE int64_t blocks() const { return rows * blocks_per_row; }

  SHOAL_HOST_DEVICE void DrawBlock(const StepState& state, uint32_t node, int64_t index,
                                   uint8_t* mask) const {
    const int64_t row = index / blocks_per_row;
    const int64_t block = index % blocks_per_row;
    const uint64_t sample = rows_are_samples ? state.first_sample + row : 0;
    DrawKeepMask(state, {node, sample, block}, p, row_size - 4 * block,
                 mask + row * row_size + 4 * block);
  }

  // The element of the mask that covers an element of the data.
  SHOAL_HOST_DEVICE int64_t IndexFor(int64_t element) const {
    int64_t index = 0;
    for (int axis = ndim - 1; axis >= 0; --axis) {
      index += element % extents[axis] * mask_strides[axis];
      element /= extents[axis];
    }
    return index;
  }

  float p;
  bool shared;  // If not, IndexFor(i) is i.
  bool rows_are_samples;
  int64_t rows;
  int64_t row_size;
  int64_t blocks_per_row;
  int ndim;
  // Plain arrays, because device code reads them.
  int64_t extents[kMostAxes] = {};       // NOLINT(modernize-avoid-c-arrays)
  int64_t mask_strides[kMostAxes] = {};  // NOLINT(modernize-avoid-c-arrays)
};

}  // namespace shoal
