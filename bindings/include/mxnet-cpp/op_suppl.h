#pragma once

// The functions that MXNet has beside those of op.h.

#include <string>

#include "mxnet-cpp/operator.h"
#include "mxnet-cpp/shape.h"

namespace mxnet {
namespace cpp {

#define MXNET_CPP_BINARY(op)                                                      \
  inline Symbol op(const Symbol& lhs, const Symbol& rhs) {                        \
    return Operator(#op)(lhs, rhs).CreateSymbol();                                \
  }                                                                               \
  inline Symbol op##Scalar(const Symbol& lhs, mx_float scalar) {                  \
    return Operator(#op "Scalar")(lhs).SetParam("scalar", scalar).CreateSymbol(); \
  }
MXNET_CPP_BINARY(_Plus)
MXNET_CPP_BINARY(_Minus)
MXNET_CPP_BINARY(_Mul)
MXNET_CPP_BINARY(_Div)
MXNET_CPP_BINARY(_Mod)
MXNET_CPP_BINARY(_Power)
MXNET_CPP_BINARY(_Maximum)
MXNET_CPP_BINARY(_Minimum)
#undef MXNET_CPP_BINARY

#define MXNET_CPP_SCALAR_FIRST(op)                                       \
  inline Symbol op(mx_float scalar, const Symbol& rhs) {                 \
    return Operator(#op)(rhs).SetParam("scalar", scalar).CreateSymbol(); \
  }
MXNET_CPP_SCALAR_FIRST(_RMinusScalar)
MXNET_CPP_SCALAR_FIRST(_RDivScalar)
MXNET_CPP_SCALAR_FIRST(_RModScalar)
MXNET_CPP_SCALAR_FIRST(_RPowerScalar)
#undef MXNET_CPP_SCALAR_FIRST

// With an empty `crop_like`, crops to `h_w`.
inline Symbol Crop(const std::string& symbol_name, int num_args, const Symbol& data,
                   const Symbol& crop_like, const Shape& offset = Shape(0, 0),
                   const Shape& h_w = Shape(0, 0), bool center_crop = false) {
  Operator crop("Crop");
  crop(data);
  if (crop_like.GetHandle() != nullptr) crop(crop_like);
  return crop.SetParam("num_args", num_args)
      .SetParam("offset", offset)
      .SetParam("h_w", h_w)
      .SetParam("center_crop", center_crop)
      .CreateSymbol(symbol_name);
}

inline Symbol Activation(const std::string& symbol_name, const Symbol& data,
                         const std::string& act_type) {
  return Operator("Activation")(data).SetParam("act_type", act_type).CreateSymbol(symbol_name);
}

}  // namespace cpp
}  // namespace mxnet
