#pragma once

#include <string>

#include "mxnet-cpp/base.h"

namespace mxnet {
namespace cpp {

// Finds operators, for programs that call the C API themselves. An unknown name throws.
class OpMap {
 public:
  AtomicSymbolCreator GetSymbolCreator(const std::string& name) const { return GetOpHandle(name); }
  OpHandle GetOpHandle(const std::string& name) const { return detail::FindOperator(name); }
};

}  // namespace cpp
}  // namespace mxnet
