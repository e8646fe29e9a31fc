#pragma once

#include <string>
#include <string_view>

#include <shoal/engine/dtype.h>
#include <shoal/engine/shape.h>

#include "data/byte_reader.h"

namespace shoal {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// What precedes the elements of a .npy file.
struct NpyHeader {
  Shape shape;  // (1,) for a scalar.
  DType dtype = DType::kFloat32;
  bool big_endian = false;
  bool fortran_order = false;
};

// Versions 1 to 3. Leaves `reader` at the first element.
NpyHeader ReadNpyHeader(ByteReader& reader);

// Version 1, for little-endian elements in row-major order.
std::string FormatNpyHeader(const Shape& shape, DType dtype);

}  // namespace shoal
