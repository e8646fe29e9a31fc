#pragma once

#include <cstdint>

#include <shoal/kvstore/kvstore.h>

#include "data/dataset.h"
#include "worker/image_flags.h"

namespace shoal {

// The workers tell each other of every one, in a message.
constexpr int64_t kMostCorruptImages = 100'000;

// The different images that the job's workers have skipped so far. Throws if they are more than
// the flags allow. With --max-corrupt-images it blocks for the other workers.
int64_t CountCorruptImages(const ImageFlags& flags, const TrainingData& data, KVStore& store);

}  // namespace shoal
