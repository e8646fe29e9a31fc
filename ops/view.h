#pragma once

#include <vector>

#include "ops/loop.h"

namespace shoal {

// Operators that only select, repeat and reorder elements. Together the moves fill the outputs.
struct ViewPlan {
  struct Move {
    Strided from;
    Strided to;
    int input = 0;
    int output = 0;
    bool adds = false;  // To what an earlier move has put there.
  };

  std::vector<Shape> outputs;
  std::vector<Move> moves;
};

}  // namespace shoal
