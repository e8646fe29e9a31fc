#pragma once

namespace shoal {

struct EmbeddingBagPlan {
  enum Operand { kIndices, kOffsets, kWeight, kScales };
  enum class Mode { kSum, kMean };

  Mode mode = Mode::kSum;
  bool scaled = false;
};

}  // namespace shoal
