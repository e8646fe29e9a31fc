#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include <shoal/kvstore/kvstore.h>

namespace shoal {

struct Problem;
struct TrainOptions;

// The flags for linear, fm and dlrm, by their names.
struct ClickFlags {
  std::optional<int64_t> num_dense;
  std::optional<int64_t> admit_after;
  std::string table_memory;
  bool evict = false;
};

bool TrainsOnClicks(const TrainOptions& options);

// Throws UsageError for any other flag that does not suit the click network of the options.
void CheckClickInputs(const TrainOptions& options);

// Throws UsageError unless ClickFlags and the optimizer suit the network.
void CheckClickFlags(const TrainOptions& options);

Problem OpenClickProblem(const TrainOptions& options);

// The model's one table.
TableInit ClickTableOf(const TrainOptions& options, int64_t width);
// Its file lies beside that of the dense weights.
std::filesystem::path TablePathOf(std::filesystem::path params);

}  // namespace shoal
