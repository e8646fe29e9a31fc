#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include <shoal/engine/shape.h>

namespace shoal {

struct IdxArray {
  Shape shape;
  std::vector<uint8_t> values;
};

// Reads an idx file of unsigned bytes, MNIST's format, gzipped or not. Offsets in errors count
// uncompressed bytes.
IdxArray LoadIdx(const std::filesystem::path& path);

}  // namespace shoal
