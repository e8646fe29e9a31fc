#pragma once

#include <cstdint>

#include <shoal/engine/dtype.h>

namespace shoal {

// Of a number from a file, a message or a C caller. Throws if it is no DType.
DType DTypeFromCode(int64_t code);

}  // namespace shoal
