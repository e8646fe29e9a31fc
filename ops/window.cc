#include "ops/window.h"

#include <shoal/engine/error.h>

namespace shoal {

void CompleteWindowSetting(const char* name, Shape& values, int axes, int64_t fallback,
                           int64_t least) {
  if (values.ndim() == 0) values = Shape(std::vector<int64_t>(axes, fallback));
  Require(values.ndim() == axes, name, " is ", values, ", but kernel has ", axes, " axes");
  for (const int64_t value : values.dims()) {
    Require(value >= least && value <= kLargestWindowSetting, name, " is ", values,
            "; each value must be from ", least, " to ", kLargestWindowSetting);
  }
}

void RequireChannelsFirst(const std::string& layout) {
  Require(layout.empty() || layout == "NCW" || layout == "NCHW" || layout == "NCDHW", "layout is '",
          layout, "'; expected NCW, NCHW or NCDHW (the executor picks a faster layout itself)");
}

}  // namespace shoal
