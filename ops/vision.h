#pragma once

#include <cstdint>

#include <shoal/ops/attributes.h>

namespace shoal {

class Registry;

// A part of the Vision family.
void DefineEnlarging(Registry& registry);

// The transpose of the convolution with these settings, and then a bias if there is a third input.
struct DeconvolutionPlan {
  Attributes convolution;
};

struct ResizePlan {
  bool aligns_corners;
};

// Samples each image where the affine map in its row of the second input says.
struct WarpPlan {};

// A hidden output keeps the row that each of the output's comes from, or -1.
struct SuppressionPlan {
  enum class Format { kCorner, kCentre };

  float overlap_threshold = 0.5;
  float score_threshold = 0;
  int64_t most = -1;
  int64_t coordinates = 2;
  int64_t score = 1;
  int64_t id = -1;
  int64_t background = -1;
  bool across_classes = false;
  Format in = Format::kCorner;
  Format out = Format::kCorner;
};

}  // namespace shoal
