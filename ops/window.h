#pragma once

#include <string>

#include <shoal/engine/shape.h>

// Checks that convolution, pooling and other operators on images share.

namespace shoal {

// Far above any real kernel, stride or padding, and low enough that their products cannot overflow.
inline constexpr int64_t kLargestWindowSetting = 1 << 20;

// Gives an empty `values` one `fallback` for each of `axes`, and requires each to be from `least`.
void CompleteWindowSetting(const char* name, Shape& values, int axes, int64_t fallback,
                           int64_t least);

void RequireFiltersInGroups(int64_t filters, int64_t groups);
void RequireChannelsInGroups(int64_t channels, int64_t groups);
// `data` needs a batch and channels before the kernel's axes.
void RequireAxesOfKernel(const Shape& data, const Shape& kernel);

// `shape` must be (N, C, H, W).
void RequireImages(const char* name, const Shape& shape);

// Only MXNet's default layouts, with the channels second, are supported.
void RequireChannelsFirst(const std::string& layout);

}  // namespace shoal
