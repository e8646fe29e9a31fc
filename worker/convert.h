#pragma once

#include <string>

namespace shoal {

// The arguments of `shoal convert`.
struct ConvertOptions {
  std::string input;   // .params or safetensors, under any name.
  std::string output;  // Its extension chooses the format.
};

// Throws UsageError for a wrong call, and Error otherwise.
void Convert(const ConvertOptions& options);

}  // namespace shoal
