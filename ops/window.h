#pragma once

#include <string>

#include <shoal/engine/shape.h>

// Checks that convolution and pooling share.

namespace shoal {

// Far above any real kernel, stride or padding, and low enough that their products cannot overflow.
inline constexpr int64_t kLargestWindowSetting = 1 << 20;

// Gives an empty `values` one `fallback` for each of `axes`, and requires each to be from `least`.
void CompleteWindowSetting(const char* name, Shape& values, int axes, int64_t fallback,
                           int64_t least);

// Only MXNet's default layouts, with the channels second, are supported.
void RequireChannelsFirst(const std::string& layout);

}  // namespace shoal
