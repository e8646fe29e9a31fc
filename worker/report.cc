#include "worker/report.h"

#include <nlohmann/json.hpp>

#include <string>

#include "data/atomic_file.h"
#include "worker/free_memory.h"

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kReportVersion = 1;

Json JsonOf(const Diagnosis& time) {
  return {{"input", time.input},
          {"compute", time.compute},
          {"network", time.network},
          {"waiting", time.waiting},
          {"other", time.other},
          {"limited_by", NameOf(time.cause)},
          {"slow_worker", time.holds_up_others ? Json(time.slowest) : Json()}};
}

}  // namespace

void WriteReport(const std::filesystem::path& path, const Report& report) {
  const std::optional<Score>& validation = report.validation;
  const bool ranked = report.top_k > 0;
  const int64_t peak_bytes = PeakHostBytes();
  const Json json = {
      {"version", kReportVersion},
      {"num_workers", report.num_workers},
      {"global_batch_size", report.global_batch_size},
      {"epochs", report.epochs},
      {"steps", report.steps},
      {"samples_per_second", report.samples_per_second},
      {"predicted_step_seconds",
       report.predicted_step_seconds ? Json(*report.predicted_step_seconds) : Json()},
      {"time", report.time ? JsonOf(*report.time) : Json()},
      {"train_loss", report.train.loss()},
      {"train_accuracy", report.train.accuracy()},
      {"train_samples", report.train.samples},
      {"val_loss", validation ? Json(validation->loss()) : Json()},
      {"val_accuracy", validation ? Json(validation->accuracy()) : Json()},
      {"val_samples", validation ? validation->samples : 0},
      {"train_top_k_accuracy", ranked ? Json(report.train.top_k_accuracy()) : Json()},
      {"val_top_k_accuracy", ranked && validation ? Json(validation->top_k_accuracy()) : Json()},
      {"val_auc", report.validation_auc ? Json(*report.validation_auc) : Json()},
      {"table_rows", report.table_rows ? Json(*report.table_rows) : Json()},
      {"restarts", report.restarts},
      {"corrupt_images", report.corrupt_images},
      {"peak_memory_bytes", peak_bytes > 0 ? Json(peak_bytes) : Json()},
      {"peak_gpu_memory_bytes", report.peak_gpu_memory_bytes},
  };
  WriteTextFile(path, json.dump(2) + "\n");
}

}  // namespace shoal
