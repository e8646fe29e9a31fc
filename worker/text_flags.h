#pragma once

#include <cstdint>
#include <optional>

namespace shoal {

struct Problem;
struct TrainOptions;

// The sizes of lstm and gpt, and how text is cut. Click models take num_embed and num_hidden.
struct TextOptions {
  std::optional<int64_t> num_layers;
  std::optional<int64_t> num_hidden;
  std::optional<int64_t> num_embed;
  std::optional<int64_t> num_heads;
  std::optional<double> dropout;
  std::optional<int64_t> seq_len;
  std::optional<int64_t> num_buckets;
};

// A text network does, and so does a symbol that gets data with no sign of labels.
bool TrainsOnText(const TrainOptions& options);

// Throws UsageError unless they suit the network.
void CheckTextFlags(const TrainOptions& options);

Problem OpenTextProblem(const TrainOptions& options);

}  // namespace shoal
