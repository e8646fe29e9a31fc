#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include "data/mapped_file.h"
#include "data/npy_header.h"

namespace shoal {

// A mapped .npy file, read by rows of its first axis. Any thread may read it.
class NpyFile {
 public:
  explicit NpyFile(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return file_.path(); }
  const Shape& shape() const { return header_.shape; }
  DType dtype() const { return header_.dtype; }
  int64_t rows() const { return shape()[0]; }

  // Writes the rows [begin, end) to host memory in row-major order, as ConvertKeepingIntegers does.
  void ReadRows(int64_t begin, int64_t end, DType dtype, std::byte* target) const;

 private:
  void GatherRow(int64_t row, std::span<std::byte> target) const;

  MappedFile file_;
  NpyHeader header_;
  std::span<const std::byte> elements_;
  int64_t row_size_ = 0;
};

// Whether the file starts as a .npy file does.
bool IsNpyFile(const std::filesystem::path& path);

}  // namespace shoal
