#include "worker/checkpoints.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include "data/atomic_file.h"
#include "worker/usage_error.h"
#include "worker/weights.h"

namespace shoal {
namespace {

std::string SymbolPath(const std::string& prefix) { return prefix + "-symbol.json"; }

ParamsFormat FormatOf(const TrainOptions& options) {
  return options.params_format == "safetensors" ? ParamsFormat::kSafetensors
                                                : ParamsFormat::kParams;
}

std::string ParamsPath(const TrainOptions& options, int64_t epoch) {
  return fmt::format("{}-{:04}.{}", options.model_prefix, epoch,
                     FormatOf(options) == ParamsFormat::kParams ? "params" : "safetensors");
}

}  // namespace

void RequireWritableOutputs(const TrainOptions& options) {
  RequireUsage(options.report.empty() || options.report != options.watch.WithEnvironment().profile,
               "--report and --profile are both ", options.report, "; give each a file of its own");
  if (!options.report.empty()) RequireWritable(options.report);
  if (options.model_prefix.empty()) return;
  RequireWritable(SymbolPath(options.model_prefix));
  RequireWritable(ParamsPath(options, 1));
}

void SaveCheckpoint(const TrainOptions& options, int64_t epoch, const Problem& problem,
                    Replica& replica, bool leads) {
  const std::string path = ParamsPath(options, epoch);
  replica.SaveTables(path);
  if (!leads) return replica.LendWeights();
  const auto fetch = [&replica](const std::string& name) { return replica.FetchWeight(name); };
  SaveWeights(problem.model, path, FormatOf(options), fetch, problem.vocabulary);
  Symbol symbol = problem.model.saved_symbol();
  if (DataKindOf(options) == DataKind::kImages) {
    symbol = WithImageShape(symbol, problem.model.data_name(), problem.data.train->sample_shape());
  }
  WriteTextFile(SymbolPath(options.model_prefix), symbol.ToJson());
  LOG(INFO) << "saved " << path;
}

}  // namespace shoal
