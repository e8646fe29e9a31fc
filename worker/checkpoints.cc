#include "worker/checkpoints.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include "data/atomic_file.h"
#include "worker/weights.h"

namespace shoal {
namespace {

std::string SymbolPath(const std::string& prefix) { return prefix + "-symbol.json"; }

std::string ParamsPath(const std::string& prefix, int64_t epoch) {
  return fmt::format("{}-{:04}.params", prefix, epoch);
}

}  // namespace

void RequireWritableOutputs(const TrainOptions& options) {
  if (!options.report.empty()) RequireWritable(options.report);
  if (options.model_prefix.empty()) return;
  RequireWritable(SymbolPath(options.model_prefix));
  RequireWritable(ParamsPath(options.model_prefix, 1));
}

void SaveCheckpoint(const std::string& prefix, int64_t epoch, const Problem& problem,
                    Replica& replica) {
  const std::string path = ParamsPath(prefix, epoch);
  const auto fetch = [&replica](const std::string& name) { return replica.FetchWeight(name); };
  SaveWeights(problem.model, path, ParamsFormat::kParams, fetch, problem.vocabulary);
  WriteTextFile(SymbolPath(prefix), problem.model.saved_symbol().ToJson());
  LOG(INFO) << "saved " << path;
}

}  // namespace shoal
