#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include <shoal/engine/dtype.h>
#include <shoal/engine/shape.h>

namespace shoal {

struct IdxArray {
  Shape shape;
  DType dtype = DType::kUint8;
  std::vector<uint8_t> values;  // The bytes of little-endian elements.
};

// Reads an idx file, MNIST's format, gzipped or not. Offsets in errors count
// uncompressed bytes.
IdxArray LoadIdx(const std::filesystem::path& path);

}  // namespace shoal
