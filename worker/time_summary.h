#pragma once

#include <string>
#include <vector>

#include <shoal/kvstore/kvstore.h>

#include "watch/diagnosis.h"
#include "worker/throughput.h"
#include "worker/train.h"

namespace shoal {

// Blocks for the other workers, which give their own time for the same steps.
Diagnosis DiagnoseJob(const TimeSpent& own, KVStore& store);

// The lines that end a run: where the time went, and the setting that is most likely to help.
std::vector<std::string> SummarizeTime(const Diagnosis& found, const Throughput& own,
                                       const TrainOptions& options, const KVStore& store);

}  // namespace shoal
