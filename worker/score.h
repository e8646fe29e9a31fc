#pragma once

#include <cstdint>

#include <shoal/engine/ndarray.h>

namespace shoal {

// Sums over labels other than padding, so that scores of batches and of workers add up.
struct Score {
  double cross_entropy = 0;
  int64_t correct = 0;
  int64_t samples = 0;
  int64_t correct_in_top_k = 0;

  double loss() const { return cross_entropy / static_cast<double>(samples); }
  double accuracy() const { return static_cast<double>(correct) / static_cast<double>(samples); }
  double top_k_accuracy() const {
    return static_cast<double>(correct_in_top_k) / static_cast<double>(samples);
  }
  Score& operator+=(const Score& other);
};

// A Score in an array on the host, so that engine tasks can add to it and workers send it.
NDArray MakeZeroScore(Engine& engine);
// Both are float32 on the host, with a row for each label. A label is a class, or kPaddingLabel.
void QueueScoring(const NDArray& probabilities, const NDArray& labels, int64_t top_k,
                  const NDArray& total);
// Blocks, and throws what made it fail.
Score ReadScore(const NDArray& total);

}  // namespace shoal
