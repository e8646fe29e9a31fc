#pragma once

namespace shoal {

// What a kernel does with a result. The values are MXNet's OpReqType.
enum class OpRequest {
  kNull = 0,          // Not wanted.
  kWrite = 1,         // Overwrite.
  kWriteInplace = 2,  // Overwrite; the memory is that of one of the operands.
  kAdd = 3,           // Add to what is there.
};

}  // namespace shoal
