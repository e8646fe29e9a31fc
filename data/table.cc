#include "data/table.h"

#include <algorithm>

#include <shoal/engine/error.h>

#include "data/convert.h"
#include "data/idx.h"
#include "data/npy_file.h"

namespace shoal {
namespace {

class NpyTable final : public Table {
 public:
  explicit NpyTable(const std::filesystem::path& path) : file_(path) {}

  const std::filesystem::path& path() const override { return file_.path(); }
  Shape shape() const override { return file_.shape(); }
  void ReadRow(int64_t row, DType dtype, std::byte* target) const override {
    file_.ReadRows(row, row + 1, dtype, target);
  }

 private:
  NpyFile file_;
};

class IdxTable final : public Table {
 public:
  explicit IdxTable(const std::filesystem::path& path) : path_(path), array_(LoadIdx(path)) {}

  const std::filesystem::path& path() const override { return path_; }
  Shape shape() const override { return array_.shape; }
  bool holds_pixels() const override {
    return array_.dtype == DType::kUint8 && array_.shape.ndim() >= 3;
  }
  void ReadRow(int64_t row, DType dtype, std::byte* target) const override {
    const int64_t size = array_.shape.Product(1, array_.shape.ndim());
    const auto bytes = std::as_bytes(std::span(array_.values));
    try {
      ConvertKeepingIntegers(array_.dtype, bytes.data() + row * size * SizeOf(array_.dtype), dtype,
                             target, size);
    } catch (const Error& error) {
      Fail(path_, ", ", Locate(row), ": ", error.what());
    }
  }

 private:
  std::filesystem::path path_;
  IdxArray array_;
};

// One column of a table, or all the others.
class ColumnView final : public Table {
 public:
  enum class Keep { kColumn, kOthers };

  ColumnView(std::shared_ptr<const Table> table, int64_t column, Keep keep)
      : table_(std::move(table)), columns_(table_->shape()[1]), column_(column), keep_(keep) {}

  const std::filesystem::path& path() const override { return table_->path(); }
  Shape shape() const override {
    return {table_->rows(), keep_ == Keep::kColumn ? 1 : columns_ - 1};
  }
  std::string Locate(int64_t row) const override { return table_->Locate(row); }

  void ReadRow(int64_t row, DType dtype, std::byte* target) const override {
    thread_local std::vector<std::byte> whole;
    whole.resize(columns_ * SizeOf(dtype));
    table_->ReadRow(row, dtype, whole.data());
    const auto begin = whole.begin() + column_ * SizeOf(dtype);
    const auto end = begin + SizeOf(dtype);
    if (keep_ == Keep::kColumn) {
      std::copy(begin, end, target);
    } else {
      std::copy(end, whole.end(), std::copy(whole.begin(), begin, target));
    }
  }

 private:
  std::shared_ptr<const Table> table_;
  int64_t columns_;
  int64_t column_;
  Keep keep_;
};

}  // namespace

std::string Table::Locate(int64_t row) const { return StrCat("row ", row, " (counting from 0)"); }

Shape Table::row_shape() const {
  const Shape whole = shape();
  if (whole.ndim() == 1) return {1};
  return Shape(std::vector(whole.dims().begin() + 1, whole.dims().end()));
}

std::shared_ptr<const Table> OnlyColumn(std::shared_ptr<const Table> table, int64_t column) {
  return std::make_shared<ColumnView>(std::move(table), column, ColumnView::Keep::kColumn);
}

std::shared_ptr<const Table> WithoutColumn(std::shared_ptr<const Table> table, int64_t column) {
  return std::make_shared<ColumnView>(std::move(table), column, ColumnView::Keep::kOthers);
}

std::shared_ptr<const Table> OpenTable(const std::filesystem::path& path) {
  using std::string_view_literals::operator""sv;
  const MappedFile file(path);
  // A damaged .npy file gets the .npy reader's complaint.
  if (file.text().starts_with(kNpyMagic) || path.extension() == ".npy") {
    return std::make_shared<NpyTable>(path);
  }
  if (file.text().starts_with("\0\0"sv) || file.text().starts_with("\x1F\x8B")) {
    return std::make_shared<IdxTable>(path);
  }
  return OpenCsv(path);
}

}  // namespace shoal
