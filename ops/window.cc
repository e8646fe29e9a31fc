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

void RequireFiltersInGroups(int64_t filters, int64_t groups) {
  Require(filters > 0 && groups > 0 && filters % groups == 0, "num_filter is ", filters,
          " and num_group ", groups,
          "; both must be positive, and num_filter a multiple of num_group");
}

void RequireChannelsInGroups(int64_t channels, int64_t groups) {
  Require(channels % groups == 0, "data has ", channels, " channels, which ", groups,
          " groups cannot share; check num_group");
}

void RequireAxesOfKernel(const Shape& data, const Shape& kernel) {
  Require(data.ndim() == kernel.ndim() + 2, "data has shape ", data, " but kernel ", kernel,
          " needs ", kernel.ndim() + 2, " axes: batch, channels, then space");
}

void RequireImages(const char* name, const Shape& shape) {
  Require(shape.ndim() == 4, name, " has shape ", shape, "; expected (N, C, H, W)");
}

void RequireChannelsFirst(const std::string& layout) {
  Require(layout.empty() || layout == "NCW" || layout == "NCHW" || layout == "NCDHW", "layout is '",
          layout, "'; expected NCW, NCHW or NCDHW (the executor picks a faster layout itself)");
}

}  // namespace shoal
