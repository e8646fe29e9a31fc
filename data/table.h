#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <shoal/engine/dtype.h>
#include <shoal/engine/shape.h>

namespace shoal {

// The rows of numbers in a .npy, idx or CSV file. It never changes, so any thread may read it.
class Table {
 public:
  virtual ~Table() = default;

  virtual const std::filesystem::path& path() const = 0;
  // Rows first. It has two axes for CSV.
  virtual Shape shape() const = 0;
  // Writes to host memory, as ConvertKeepingIntegers does. CSV holds only floats.
  virtual void ReadRow(int64_t row, DType dtype, std::byte* target) const = 0;

  // For messages, such as "line 7".
  virtual std::string Locate(int64_t row) const;
  // From a header: one for each column, or none.
  virtual std::vector<std::string> column_names() const { return {}; }
  // Whether the format says that the values are pixels from 0 to 255.
  virtual bool holds_pixels() const { return false; }

  int64_t rows() const { return shape()[0]; }
  // (1,) if the table has one axis.
  Shape row_shape() const;
};

// Tells the format from the file's first bytes.
std::shared_ptr<const Table> OpenTable(const std::filesystem::path& path);

// Views of a table with two axes. Columns count from 0.
std::shared_ptr<const Table> OnlyColumn(std::shared_ptr<const Table> table, int64_t column);
std::shared_ptr<const Table> WithoutColumn(std::shared_ptr<const Table> table, int64_t column);

// Checks every row, and keeps where each starts. The file stays mapped.
std::shared_ptr<const Table> OpenCsv(const std::filesystem::path& path);

}  // namespace shoal
