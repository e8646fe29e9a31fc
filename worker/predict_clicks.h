#pragma once

#include <filesystem>

#include "worker/click_networks.h"
#include "worker/predict.h"

namespace shoal {

// Writes each sample's probability of a click to `path`. The table is read where it lies.
void PredictClicks(const PredictOptions& options, const Symbol& symbol, const ClickSpec& spec,
                   const std::filesystem::path& path);

}  // namespace shoal
