#include "worker/score.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <new>
#include <span>

#include "data/dataset.h"

namespace shoal {
namespace {

// How many classes are guessed before the true one. Among equals, the first is.
int CountBetterGuesses(const float* row, int classes, int truth) {
  const float probability = row[truth];
  int better = 0;
#pragma omp simd reduction(+ : better)
  for (int other = 0; other < truth; ++other) better += row[other] >= probability ? 1 : 0;
#pragma omp simd reduction(+ : better)
  for (int other = truth; other < classes; ++other) better += row[other] > probability ? 1 : 0;
  return better;
}

Score ScoreBatch(const NDArray& probabilities, const NDArray& labels, int64_t top_k) {
  Score score;
  const auto classes = static_cast<int>(probabilities.shape()[1]);
  const float* row = probabilities.data<float>();
  for (const float label : std::span(labels.data<float>(), labels.size())) {
    if (label != kPaddingLabel) {
      const auto truth = static_cast<int>(label);
      // A probability that rounded to 0 is a bad guess, not a divergence. NaN passes through.
      score.cross_entropy -= std::log(std::max(row[truth], std::numeric_limits<float>::min()));
      const int better = CountBetterGuesses(row, classes, truth);
      score.correct += better == 0 ? 1 : 0;
      score.correct_in_top_k += better < top_k ? 1 : 0;
      ++score.samples;
    }
    row += classes;
  }
  return score;
}

}  // namespace

Score& Score::operator+=(const Score& other) {
  cross_entropy += other.cross_entropy;
  correct += other.correct;
  samples += other.samples;
  correct_in_top_k += other.correct_in_top_k;
  return *this;
}

NDArray MakeZeroScore(Engine& engine) {
  NDArray total({sizeof(Score)}, Context::Cpu(), DType::kUint8, engine);
  new (total.bytes()) Score();
  return total;
}

void QueueScoring(const NDArray& probabilities, const NDArray& labels, int64_t top_k,
                  const NDArray& total) {
  // Inline, since waking a thread would cost more than the sums.
  total.engine().Push({.reads = {probabilities.var(), labels.var(), total.var()},
                       .writes = {total.var()},
                       .lane = Lane::kInline},
                      [probabilities, labels, top_k, total](const RunContext&) {
                        *reinterpret_cast<Score*>(total.bytes()) +=
                            ScoreBatch(probabilities, labels, top_k);
                      });
}

Score ReadScore(const NDArray& total) {
  total.WaitToRead();
  return *reinterpret_cast<const Score*>(total.bytes());
}

}  // namespace shoal
