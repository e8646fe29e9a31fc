#pragma once

#include <optional>

#include "data/dataset.h"
#include "data/text_file.h"
#include "worker/click_networks.h"
#include "worker/model.h"
#include "worker/text_networks.h"
#include "worker/train.h"

namespace shoal {

// A model, and data whose shape and labels suit it.
struct Problem {
  Model model;
  TrainingData data;
  std::optional<Vocabulary> vocabulary;  // For text.
  std::optional<ClickSpec> clicks;
};

// Reads and checks what the options name. They must have passed CheckTrainOptions.
Problem OpenProblem(const TrainOptions& options);

}  // namespace shoal
