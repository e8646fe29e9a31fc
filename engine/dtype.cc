#include <array>
#include <ostream>

#include <shoal/engine/dtype.h>
#include <shoal/engine/error.h>

#include "engine/dtype_code.h"

namespace shoal {
namespace {

struct DTypeInfo {
  std::string_view name;
  int64_t bytes;
};

constexpr auto kTypes = std::to_array<DTypeInfo>({{"float32", 4},
                                                  {"float64", 8},
                                                  {"float16", 2},
                                                  {"uint8", 1},
                                                  {"int32", 4},
                                                  {"int8", 1},
                                                  {"int64", 8},
                                                  {"bool", 1},
                                                  {"int16", 2},
                                                  {"uint16", 2},
                                                  {"uint32", 4},
                                                  {"uint64", 8},
                                                  {"bfloat16", 2}});

}  // namespace

DType DTypeFromCode(int64_t code) {
  Require(code >= 0 && code < std::ssize(kTypes), "unknown element type ", code, "; expected 0 to ",
          kTypes.size() - 1);
  return static_cast<DType>(code);
}

int64_t SizeOf(DType dtype) { return kTypes.at(static_cast<size_t>(dtype)).bytes; }

std::string_view NameOf(DType dtype) { return kTypes.at(static_cast<size_t>(dtype)).name; }

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << NameOf(dtype); }

}  // namespace shoal
