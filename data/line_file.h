#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "data/mapped_file.h"
#include "data/text_lines.h"

namespace shoal {

// The lines of a text file of any size, which any thread reads by their index. It keeps only where
// each begins. Blank lines, and comments, have no index.
class LineFile {
 public:
  static constexpr int64_t kMaxLineBytes = int64_t{1} << 24;

  explicit LineFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return file_.path(); }
  int64_t size() const { return std::ssize(starts_); }

  // Without its end. It lies in `buffer`.
  std::string_view Read(int64_t index, std::string& buffer) const;
  void DropFirst(int64_t count) { starts_.erase(starts_.begin(), starts_.begin() + count); }

  // Reads the file up to there, to name the line as an editor would.
  template <class... Parts>
  [[noreturn]] void Reject(int64_t index, const Parts&... parts) const {
    FailAtLine(path(), NumberOf(index), parts...);
  }

 private:
  // Gets a line's offset, its number from 1, and its text. Returns whether to go on.
  using Visit = std::function<bool(int64_t, int64_t, std::string_view)>;

  void ForEachLine(const Visit& visit) const;
  int64_t NumberOf(int64_t index) const;

  InputFile file_;
  std::vector<int64_t> starts_;
};

}  // namespace shoal
