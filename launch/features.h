#pragma once

#include <string>

namespace shoal::launch {

// What `shoal --version` prints after the version: a line for each part that was built in.
std::string ListFeatures();

}  // namespace shoal::launch
