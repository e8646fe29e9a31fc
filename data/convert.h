#pragma once

#include <cstddef>
#include <cstdint>

#include <shoal/engine/dtype.h>

namespace shoal {

// Converts `count` elements in host memory; `source` need not be aligned. Floats are rounded.
// Throws for a value that an integer type cannot hold exactly, and for narrowing to 16-bit floats.
void ConvertElements(DType from, const std::byte* source, DType to, std::byte* target,
                     int64_t count);

// The same for samples and labels, whose integers may be ids: it also throws for an integer that a
// float type would round.
void ConvertKeepingIntegers(DType from, const std::byte* source, DType to, std::byte* target,
                            int64_t count);

}  // namespace shoal
