#pragma once

#include <cstdint>
#include <functional>

#include <shoal/engine/dtype.h>
#include <shoal/engine/shape.h>

#include "data/sharding.h"
#include "worker/predict.h"

namespace shoal {

// What `shoal predict --data` holds, whatever its format.
struct Samples {
  int64_t count = 0;
  Shape shape;  // Of one.
  // Writes those in the range to host memory, as the type.
  std::function<void(Range, DType, std::byte*)> read;
};

bool HasColumnFlags(const PredictOptions& options);
bool HasPixelFlags(const PredictOptions& options);

// Throws UsageError for flags that do not suit the format.
Samples OpenSamples(const PredictOptions& options, const Symbol& symbol);

}  // namespace shoal
