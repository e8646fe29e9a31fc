#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shoal {

class Model;
class Shape;
class Symbol;

// The flags of `shoal train` that adapt a trained network.
struct FineTuningFlags {
  std::string layer_before_fullc;   // Where to cut, for a new head.
  std::vector<std::string> freeze;  // Shell patterns over the names of variables and layers.
};

// The model that trains `network` as a classifier: cut and with a new head of `num_classes` if the
// flags ask for one, with a loss head, and frozen in part. Throws UsageError for a layer or a
// pattern that matches nothing.
Model MakeClassifier(const Symbol& network, const Shape& sample_shape, const FineTuningFlags& flags,
                     std::optional<int64_t> num_classes);

// The last part of that.
void Freeze(Model& model, const std::vector<std::string>& patterns);

}  // namespace shoal
