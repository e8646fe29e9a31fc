#pragma once

#include <cstdint>
#include <string>

#include <shoal/ops/optimizer_spec.h>

#include "worker/train.h"

namespace shoal {

// The flags for the length of a run and for its optimizer, with the defaults that suit its data.

int64_t BatchSizeOf(const TrainOptions& options);

struct RunLength {
  int64_t steps_per_epoch = 1;
  int64_t steps = 1;
  int64_t updates_per_step = 1;  // Asynchronous workers each make their own.
};

RunLength RunLengthOf(const TrainOptions& options, int64_t steps_per_epoch);

// Gradients are divided by `labels_per_step`.
OptimizerSpec OptimizerOf(const TrainOptions& options, const RunLength& length,
                          double labels_per_step);

// What needs norms over whole gradients or weights, which neither asynchronous servers nor tables
// can take: "--clip-global-norm", the optimizer's name, or "" if nothing does.
std::string FindUserOfNorms(const TrainOptions& options);

// Throws UsageError for what is wrong with the optimizer and its schedule in a run of any length.
void CheckOptimizerOptions(const TrainOptions& options);

}  // namespace shoal
