#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "worker/model.h"

namespace shoal {

// How prediction cuts samples into batches.
struct Batching {
  // `params` decides which batches the network takes, since its weights must fit each. Throws if
  // there is none. `wanted_rows` is --batch-size.
  static Batching Choose(const Symbol& symbol, const std::filesystem::path& params,
                         const Shape& sample_shape, int64_t samples, int64_t wanted_rows);

  // Of the outputs for `samples`, which are those of the batches laid end to end.
  std::vector<Shape> WholeOutputShapes(int64_t samples) const;

  Model model;
  int64_t rows = 1;
  // The network has `rows` written into it, as by a Reshape, so the last batch is filled up.
  bool is_fixed = false;
};

}  // namespace shoal
