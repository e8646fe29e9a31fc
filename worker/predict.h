#pragma once

#include <cstdint>
#include <string>

#include "worker/column_flags.h"
#include "worker/devices.h"
#include "worker/image_flags.h"
#include "worker/split_flags.h"

namespace shoal {

// The flags of `shoal predict`, by their names.
struct PredictOptions {
  std::string symbol;
  std::string params;
  std::string data;    // CSV, .npy, idx, .rec, .lst, text, LibSVM or Criteo.
  std::string output;  // A folder, which is made if it is missing.
  int64_t batch_size = 64;
  std::string image_shape;
  std::string data_dir;  // Where the paths of a .lst start.
  ColumnFlags columns;
  ImageFlags images;
  DeviceOptions devices;
  SplitFlags split;
};

// Writes OUTPUT/<output name>.npy for each output. Throws UsageError for a wrong call, and Error
// otherwise.
void Predict(const PredictOptions& options);

}  // namespace shoal
