#include "data/npy_file.h"

#include <glog/logging.h>

#include <algorithm>
#include <vector>

#include "data/convert.h"

namespace shoal {

NpyFile::NpyFile(const std::filesystem::path& path) : file_(path) {
  ByteReader reader(file_);
  header_ = ReadNpyHeader(reader);
  elements_ = reader.TakeElements(header_.shape, header_.dtype);
  row_size_ = shape().Product(1, shape().ndim());
}

void NpyFile::ReadRows(int64_t begin, int64_t end, DType dtype, std::byte* target) const {
  CHECK(0 <= begin && begin <= end && end <= rows());
  if (begin == end || row_size_ == 0) return;
  const int64_t row_bytes = row_size_ * SizeOf(header_.dtype);
  try {
    if (!header_.fortran_order && !header_.big_endian) {
      ConvertKeepingIntegers(header_.dtype, elements_.data() + begin * row_bytes, dtype, target,
                             (end - begin) * row_size_);
      return;
    }
    std::vector<std::byte> gathered(row_bytes);
    for (int64_t row = begin; row < end; ++row, target += row_size_ * SizeOf(dtype)) {
      GatherRow(row, gathered);
      ConvertKeepingIntegers(header_.dtype, gathered.data(), dtype, target, row_size_);
    }
  } catch (const Error& error) {
    Fail(path(), end - begin == 1 ? StrCat(", row ", begin, " (counting from 0)") : "", ": ",
         error.what());
  }
}

// Puts one row into row-major, little-endian order.
void NpyFile::GatherRow(int64_t row, std::span<std::byte> target) const {
  const int64_t element_bytes = SizeOf(header_.dtype);
  const auto fortran_index = [this, row](int64_t index_in_row) {
    int64_t index = 0;
    for (int axis = shape().ndim() - 1; axis > 0; --axis) {
      index = index * shape()[axis] + index_in_row % shape()[axis];
      index_in_row /= shape()[axis];
    }
    return index * rows() + row;
  };
  for (int64_t i = 0; i < row_size_; ++i) {
    const int64_t index = header_.fortran_order ? fortran_index(i) : row * row_size_ + i;
    const std::byte* source = &elements_[index * element_bytes];
    if (header_.big_endian) {
      std::reverse_copy(source, source + element_bytes, &target[i * element_bytes]);
    } else {
      std::copy_n(source, element_bytes, &target[i * element_bytes]);
    }
  }
}

bool IsNpyFile(const std::filesystem::path& path) {
  return MappedFile(path).text().starts_with(kNpyMagic);
}

}  // namespace shoal
