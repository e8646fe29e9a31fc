#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "worker/split_flags.h"

namespace shoal {

// The flags of `shoal inspect`, by their names.
struct InspectOptions {
  std::string symbol;               // The positional NET.json.
  std::vector<std::string> shapes;  // Each --shape NAME=1,3,224,224.
  bool json = false;
  bool dot = false;
  SplitFlags split;  // Only the places, for `dot`.
};

// Describes a symbol file on `out`. Throws UsageError for a wrong call, and Error otherwise.
void Inspect(const InspectOptions& options, std::ostream& out);

}  // namespace shoal
