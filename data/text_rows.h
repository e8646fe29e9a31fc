#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "data/csv_cells.h"
#include "data/text_encoding.h"
#include "data/text_lines.h"
#include "engine/text.h"

namespace shoal {

// Walks through the lines of a .lst or .idx file, and cuts them at tabs, or in a line without tabs
// at whichever of comma, semicolon, bar and space follows the first field. It passes over empty
// lines and fields, and comments. The arguments must outlive it.
class TextRows {
 public:
  TextRows(std::string_view text, const std::filesystem::path& path)
      : rest_(AsUtf8(path, text)), path_(path) {}

  bool Next() {
    fields_.clear();
    while (fields_.empty() && !rest_.empty()) {
      const std::string_view text = TakeLine(rest_);
      ++line_;
      if (text.size() > kMaxLineBytes)
        Reject("it is longer than the limit of ", kMaxLineBytes, " bytes");
      if (!IsComment(text)) Split(Trim(text));
    }
    return !fields_.empty();
  }

  int64_t line() const { return line_; }
  size_t size() const { return fields_.size(); }
  std::string_view field(size_t index) const { return WithoutQuotes(fields_[index]); }
  // NumPy and pandas write a whole number as 3.0.
  template <class T>
  std::optional<T> WholeNumber(size_t index) const {
    const std::string_view text = field(index);
    return ParseNumber<T>(text.ends_with(".0") ? text.substr(0, text.size() - 2) : text);
  }
  // That field and all after it, as one.
  std::string_view From(size_t index) const {
    return WithoutQuotes({fields_[index].begin(), fields_.back().end()});
  }

  template <class... Parts>
  [[noreturn]] void Reject(const Parts&... parts) const {
    FailAtLine(path_, line_, parts...);
  }

 private:
  static constexpr size_t kMaxLineBytes = size_t{1} << 22;

  static char SeparatorOf(std::string_view text) {
    if (text.find('\t') != text.npos) return '\t';
    const size_t next = text.find_first_not_of(' ', text.find_first_of(",;| "));
    return next != text.npos && text.find_first_of(",;|", next) == next ? text[next] : ' ';
  }

  void Split(std::string_view text) {
    const char separator = SeparatorOf(text);
    while (!text.empty()) {
      const std::string_view field = text.substr(0, text.find(separator));
      text.remove_prefix(std::min(text.size(), field.size() + 1));
      if (!WithoutQuotes(Trim(field)).empty()) fields_.push_back(Trim(field));
    }
  }

  std::string_view rest_;
  const std::filesystem::path& path_;
  int64_t line_ = 0;
  std::vector<std::string_view> fields_;
};

}  // namespace shoal
