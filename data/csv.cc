#include <algorithm>
#include <cmath>
#include <optional>

#include "data/convert.h"
#include "data/csv_cells.h"
#include "data/csv_layout.h"
#include "data/mapped_file.h"
#include "data/table.h"
#include "data/text_encoding.h"
#include "data/text_lines.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr double kFirstInexactWhole = 0x1p53;

// Decides the decimal mark from all cells, since 1.234 and 1,234 can each be read both ways.
class MarkVote {
 public:
  // False if the cell is no number.
  bool Count(std::string_view cell, int64_t line) {
    const std::optional<double> by_point = ParseCell(cell, '.');
    const bool has_comma = cell.find(',') != std::string_view::npos;
    const bool tells_nothing_new = point_.line > 0 || cell.find('.') == std::string_view::npos;
    if (by_point && !has_comma && tells_nothing_new) return true;
    const std::optional<double> by_comma = ParseCell(cell, ',');
    if (by_point == by_comma) return by_point.has_value();
    Witness& witness = !by_comma   ? point_
                       : !by_point ? comma_
                       : has_comma ? unclear_comma_
                                   : unclear_point_;
    if (witness.line == 0) witness = {cell, line};
    return true;
  }

  char Decide(const fs::path& path, char separator) const {
    if (point_.line > 0 && comma_.line > 0) {
      FailAtLine(path, comma_.line, QuoteCell(comma_.cell), " has a decimal comma, but ",
                 QuoteCell(point_.cell), " in line ", point_.line,
                 " has a decimal point; use one of them throughout");
    }
    if (point_.line > 0 || comma_.line > 0) return point_.line > 0 ? '.' : ',';
    // Semicolons come from where a point groups thousands.
    const Witness& unclear =
        unclear_comma_.line == 0 && separator == ';' ? unclear_point_ : unclear_comma_;
    if (unclear.line == 0) return '.';
    FailAtLine(path, unclear.line, QuoteCell(unclear.cell),
               " may be a fraction or thousands, and no other cell shows the decimal mark; save "
               "the file with commas between cells, decimal points and no grouping");
  }

 private:
  struct Witness {
    std::string_view cell;
    int64_t line = 0;
  };
  Witness point_, comma_, unclear_point_, unclear_comma_;
};

class CsvTable final : public Table {
 public:
  explicit CsvTable(const fs::path& path)
      : file_(path), layout_(FindCsvLayout(path, file_.text())) {
    MarkVote vote;
    std::vector<std::string_view> cells;
    std::string_view rest = layout_.body;
    for (int64_t number = layout_.first_line; !rest.empty(); ++number) {
      const std::string_view line = TakeLine(rest);
      // Files that were joined repeat their header.
      if (IsComment(line) || WithoutByteOrderMark(line) == layout_.header) continue;
      RequireSaneLength(path, number, line);
      SplitCells(line, layout_.separator, cells);
      if (cells.empty()) continue;
      CheckRow(cells, number, vote);
      starts_.push_back(line.data() - layout_.body.data());
    }
    mark_ = vote.Decide(path, layout_.separator);
  }

  const fs::path& path() const override { return file_.path(); }
  Shape shape() const override {
    return {std::ssize(starts_), static_cast<int64_t>(layout_.columns)};
  }
  std::vector<std::string> column_names() const override { return layout_.names; }

  void ReadRow(int64_t row, DType dtype, std::byte* target) const override {
    thread_local std::vector<std::string_view> cells;
    thread_local std::vector<double> values;
    std::string_view rest = layout_.body.substr(starts_[row]);
    SplitCells(TakeLine(rest), layout_.separator, cells);
    cells.resize(layout_.margin + layout_.columns);
    values.clear();
    const bool is_wide_integer = dtype == DType::kInt64 || dtype == DType::kUint64;
    try {
      for (const std::string_view cell : std::span(cells).subspan(layout_.margin)) {
        const std::optional<double> value = ParseCell(cell, mark_);
        if (!value) Fail("the file has changed since it was opened");
        if (is_wide_integer && std::abs(*value) >= kFirstInexactWhole) {
          Fail(QuoteCell(cell), " would be rounded; the limit is 2^53, so use a .npy file");
        }
        values.push_back(*value);
      }
      ConvertElements(DType::kFloat64, std::as_bytes(std::span(values)).data(), dtype, target,
                      std::ssize(values));
    } catch (const Error& error) {
      Fail(path(), ", ", Locate(row), ": ", error.what());
    }
  }

  std::string Locate(int64_t row) const override {
    int64_t number = layout_.first_line;
    for (auto rest = layout_.body.substr(0, starts_[row]); !rest.empty(); TakeLine(rest)) ++number;
    return StrCat("line ", number);
  }

 private:
  void CheckRow(const std::vector<std::string_view>& cells, int64_t number, MarkVote& vote) const {
    const size_t width = layout_.margin + layout_.columns;
    for (size_t i = 0; i < std::min(cells.size(), width); ++i) {
      if (i >= layout_.margin) {
        if (!vote.Count(cells[i], number)) RejectCell(path(), number, i, cells[i]);
      } else if (!cells[i].empty() && !(layout_.numbered && i + 1 == layout_.margin)) {
        RejectCell(path(), layout_.first_line, i, "");
      }
    }
    if (cells.size() != width) {
      FailAtLine(path(), number, "it has ", cells.size(), " values, but line ", layout_.first_line,
                 " has ", width);
    }
  }

  MappedFile file_;
  CsvLayout layout_;
  char mark_ = '.';
  std::vector<int64_t> starts_;  // In the layout's body.
};

}  // namespace

std::shared_ptr<const Table> OpenCsv(const fs::path& path) {
  return std::make_shared<CsvTable>(path);
}

}  // namespace shoal
