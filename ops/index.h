#pragma once

#include <shoal/engine/dtype.h>

#include "ops/loop.h"

namespace shoal {

// An index that is out of range goes to the nearer end, or else round.
SHOAL_HOST_DEVICE inline int64_t Confine(int64_t index, int64_t length, bool wraps) {
  if (wraps) return (index % length + length) % length;
  return index < 0 ? 0 : (index < length ? index : length - 1);
}

// Throws if indices of that type would be rounded on their way to `bound`.
void RequireExactIndices(const char* name, DType dtype, int64_t bound);

// Takes the same positions from every line of the table, which is the input that is not `indices`.
struct TakePlan {
  Lines table;
  int indices;
  bool wraps = false;
};

// Takes one position from each line, as the second input says.
struct PickPlan {
  Lines lines;
  bool wraps = false;
};

// The second input's rows are coordinates along the first's leading axes.
struct GatherPlan {
  static constexpr int kMostAxes = 10;

  int axes;
  int64_t extents[kMostAxes];
  int64_t count;
  int64_t inner;
};

struct OneHotPlan {
  int64_t depth = 0;
  double on = 1;
  double off = 0;
};

// The data is (time, batch, inner) or (batch, time, inner). Without a second input, which holds
// their lengths, all sequences are whole.
struct SequencePlan {
  enum class Kind { kMask, kLast, kReverse };

  Kind kind;
  bool time_first = true;
  float filler = 0;
  int64_t time = 0;
  int64_t batch = 0;
  int64_t inner = 0;
};

struct PadPlan {
  enum class Mode { kConstant, kEdge, kReflect };
  static constexpr int kMostAxes = 8;

  Mode mode = Mode::kConstant;
  float filler = 0;
  int axes = 0;
  int64_t planes = 1;  // The product of the leading extents that are not padded.
  int64_t input[kMostAxes] = {};
  int64_t output[kMostAxes] = {};
  int64_t before[kMostAxes] = {};
};

}  // namespace shoal
