#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include <shoal/engine/shape.h>

namespace shoal {

// Steps and epochs key random numbers as 32-bit counters.
constexpr int64_t kMaxSteps = std::numeric_limits<uint32_t>::max();

// Checks that several commands share. They throw UsageError, naming `flag`.

// Reads "3,224,224", with every extent above 0.
Shape ParseShapeFlag(std::string_view flag, std::string_view text);

// The shape that --image-shape gives a sample, which must keep its number of values.
Shape ArrangeSample(const Shape& stored, std::string_view image_shape);

// Reads "512M" or "7.5G", as bytes.
int64_t ParseSizeFlag(std::string_view flag, std::string_view given);

void RequireInRange(std::string_view flag, int64_t value, int64_t least, int64_t most);

void RequireOneOf(std::string_view flag, const std::string& value,
                  const std::vector<std::string>& known);

}  // namespace shoal
