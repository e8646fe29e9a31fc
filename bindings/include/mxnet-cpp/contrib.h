#pragma once

#include <map>
#include <string>

#include "mxnet-cpp/symbol.h"

namespace mxnet {
namespace cpp {
namespace contrib {

// In MXNet this moves weights into a symbol's TensorRT subgraphs. No symbol here has any, so all
// weights stay in their maps.
inline void InitTensorRTParams(const Symbol& /*symbol*/,
                               std::map<std::string, NDArray>* /*arg_params*/,
                               std::map<std::string, NDArray>* /*aux_params*/) {}

}  // namespace contrib
}  // namespace cpp
}  // namespace mxnet
