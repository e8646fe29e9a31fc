#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <shoal/engine/ndarray.h>

#include "data/mapped_file.h"

// LoadParams and SaveParams, for a process that has no room for all the arrays.
namespace shoal {

struct StoredArray {
  std::string name;
  Shape shape;  // Without axes for a null array.
  DType dtype = DType::kFloat32;
  std::span<const std::byte> elements;  // In the file, and not aligned.
};

std::vector<StoredArray> ListStoredArrays(const MappedFile& file);

// Asks `fetch` for one array after another, and drops each before the next.
void WriteParams(const std::filesystem::path& path, const std::vector<std::string>& names,
                 const std::function<NDArray(size_t)>& fetch);

}  // namespace shoal
