#pragma once

#include <vector>

#include <shoal/ops/operator.h>

#include "ops/settings.h"

namespace shoal {

struct ConcatParams {
  int64_t num_args = 0;
  int64_t dim = 1;

  void Describe(Settings& settings) {
    settings.Required("num_args", num_args, "The number of inputs.");
    settings.Optional("dim", dim, "The axis along which they are joined.");
  }
};

// In memory, each of the output's rows is one row of every input in turn.
struct ConcatRows {
  ConcatRows(const ConcatParams& params, const OperatorSetup& setup);

  int64_t rows;
  std::vector<int64_t> input_row_bytes;
  int64_t output_row_bytes;
};

}  // namespace shoal
