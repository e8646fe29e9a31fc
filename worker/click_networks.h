#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/click_dataset.h"
#include "worker/model.h"

// The networks linear, fm and dlrm. None holds its table: each takes the rows of a batch's ids.
namespace shoal {

// The inputs of those networks. Each has only those that it needs.
constexpr const char* kRowsInput = "rows";      // (capacity, width): a row for each id.
constexpr const char* kPlacesInput = "places";  // 0 to capacity - 1.
constexpr const char* kOffsetsInput =
    "offsets";  // Where each sample's ids begin, and the last's end.
constexpr const char* kScalesInput = "scales";    // The ids' values.
constexpr const char* kNumbersInput = "numbers";  // (samples, numbers).
constexpr const char* kLabelsInput = "click_label";

// What a network needs of its table and its data.
struct ClickSpec {
  int64_t width = 1;
  ClickLayout layout;
  // Otherwise all ids are one bag for each sample.
  bool has_fields = false;
};

struct ClickSizes {
  int64_t num_embed = 0;
  int64_t num_hidden = 0;
};

struct ClickNetwork {
  std::string name;
  ClickSizes usual_sizes;  // 0 for what it does not have.
  double lr = 0;           // For AdaGrad.
  float init_scale = 0;
  Symbol (*build)(const ClickSizes& sizes, const ClickLayout& layout) = nullptr;
};

const std::vector<ClickNetwork>& ListClickNetworks();
// Null for any other name.
const ClickNetwork* FindClickNetwork(const std::string& name);

// From the tags of a symbol that one of them has built. Empty for any other.
std::optional<ClickSpec> ClickSpecOf(const Symbol& symbol);

// In InputShapes, the length is the capacity: the most ids that the batch may have.
Model MakeClickModel(Symbol symbol, const ClickSpec& spec);

}  // namespace shoal
