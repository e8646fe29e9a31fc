#include "data/line_file.h"

#include <algorithm>
#include <span>
#include <utility>

#include "data/dataset.h"
#include "data/text_encoding.h"

namespace shoal {
namespace {

constexpr int64_t kBlockBytes = int64_t{1} << 20;

// Of the first line. Two searches for one byte are much faster than one for either.
size_t FindEnd(std::string_view text, size_t next_feed) {
  return std::min(next_feed, text.substr(0, next_feed).find('\r'));
}

// A spreadsheet saves an empty row as its separators.
bool HasContent(std::string_view line) {
  const size_t first = line.find_first_not_of(" \t,;\"");
  return first != line.npos && !IsComment(line.substr(first));
}

// Returns the length of a byte-order mark.
size_t CheckEncoding(std::string_view start, const std::filesystem::path& path) {
  const size_t mark_bytes = start.size() - AsUtf8(path, start).size();
  for (const std::string_view mark : {"\x1F\x8B", "BZh", "\xFD\x37zXZ", "PK\x03\x04"}) {
    Require(!start.starts_with(mark), path,
            " is compressed; unpack it, so that its lines can be read in any order");
  }
  Require(start.substr(0, 512).find('\0') == start.npos, path, " is not text");
  return mark_bytes;
}

}  // namespace

LineFile::LineFile(std::filesystem::path path) : file_(std::move(path)) {
  ForEachLine([this](int64_t offset, int64_t /*number*/, std::string_view line) {
    if (HasContent(line)) starts_.push_back(offset);
    Require(size() <= kMaxSamples, file_.path(), " has more than ", kMaxSamples,
            " lines, which is the limit");
    return true;
  });
  starts_.shrink_to_fit();
}

void LineFile::ForEachLine(const Visit& visit) const {
  std::string text;  // From `offset` on, as far as it has been read.
  int64_t number = 0;
  for (int64_t offset = 0; offset < file_.size();) {
    const int64_t kept = std::ssize(text);
    text.resize(std::min(kept + std::max(kept, kBlockBytes), file_.size() - offset));
    file_.ReadAt(offset + kept, std::as_writable_bytes(std::span(text)).subspan(kept));
    const bool is_last = offset + std::ssize(text) == file_.size();
    size_t start = offset == 0 ? CheckEncoding(text, path()) : 0;
    for (size_t feed = text.find('\n'); start < text.size();) {
      if (feed < start) feed = text.find('\n', start);
      const std::string_view rest = std::string_view(text).substr(start);
      const size_t length = FindEnd(rest, std::min(feed, text.size()) - start);
      Require(std::cmp_less_equal(length, kMaxLineBytes), path(), ", line ", number + 1,
              ": it is longer than the limit of ", kMaxLineBytes, " bytes");
      if (!is_last && length + 2 > rest.size()) break;  // Its end may be in the next block.
      if (!visit(offset + static_cast<int64_t>(start), ++number, rest.substr(0, length))) return;
      start += length + (rest.substr(length).starts_with("\r\n") ? 2 : 1);
    }
    if (is_last) return;
    offset += static_cast<int64_t>(start);
    text.erase(0, start);
  }
}

std::string_view LineFile::Read(int64_t index, std::string& buffer) const {
  const int64_t end = index + 1 < size() ? starts_[index + 1] : file_.size();
  buffer.resize(std::min(end - starts_[index], kMaxLineBytes));
  file_.ReadAt(starts_[index], std::as_writable_bytes(std::span(buffer)));
  return std::string_view(buffer).substr(0, FindEnd(buffer, buffer.find('\n')));
}

int64_t LineFile::NumberOf(int64_t index) const {
  int64_t found = 0;
  ForEachLine([&](int64_t offset, int64_t number, std::string_view /*line*/) {
    found = number;
    return offset < starts_[index];
  });
  return found;
}

}  // namespace shoal
