#pragma once

#include <cstdint>
#include <optional>

#include "graph/partition.h"

namespace shoal {

// What one micro-batch of a piece takes, apart from the weights and their gradients.
struct PieceCost {
  int64_t kept_bytes = 0;         // From Forward to Backward, with its inputs and outputs.
  int64_t scratch_bytes = 0;      // Only during a pass.
  std::optional<double> seconds;  // Of both passes. Empty if the piece does not fit.
};

// Binds the piece on its own to `options.ctx`, and times a few runs on zeros if it needs no more
// than `free_bytes`. Blocks. `request` is for the weights' gradients.
PieceCost MeasurePiece(const Partition& partition, const Partition::Piece& piece,
                       const Graph& shaped, OpRequest request, const BindOptions& options,
                       Engine& engine, int64_t free_bytes);

}  // namespace shoal
