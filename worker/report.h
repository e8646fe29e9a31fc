#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "watch/diagnosis.h"
#include "worker/score.h"

namespace shoal {

// The outcome of a run, for the whole job.
struct Report {
  int num_workers = 0;
  int64_t global_batch_size = 0;
  int64_t epochs = 0;  // The last may be partial.
  int64_t steps = 0;
  double samples_per_second = 0;
  std::optional<double> predicted_step_seconds;  // Of a model that was placed.
  Score train;                                   // Over the last epoch.
  std::optional<Score> validation;
  std::optional<double> validation_auc;  // These two are of a click model.
  std::optional<int64_t> table_rows;
  std::optional<Diagnosis> time;  // At the end of a run that has taken a step.
  int64_t top_k = 0;
  int restarts = 0;
  int64_t corrupt_images = 0;         // Skipped, as the user allowed.
  int64_t peak_gpu_memory_bytes = 0;  // Of this worker's fullest GPU.
};

// Writes it as JSON, with this process's peak memory.
void WriteReport(const std::filesystem::path& path, const Report& report);

}  // namespace shoal
