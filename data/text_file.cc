#include "data/text_file.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include <shoal/engine/error.h>

#include "data/text_encoding.h"

namespace shoal {
namespace {

constexpr int32_t kCodePoints = 0x110000;
constexpr int32_t kFirstSurrogate = 0xD800;
constexpr int32_t kLastSurrogate = 0xDFFF;
// As in Python's "surrogateescape".
constexpr int32_t kStrayBytes = 0xDC00;

bool IsSurrogate(int32_t code) { return kFirstSurrogate <= code && code <= kLastSurrogate; }

// Returns -1 unless `bytes` is the shortest form of a character.
int32_t DecodeMultibyte(std::string_view bytes) {
  constexpr std::array kLeastByLength = {0, 0, 0x80, 0x800, 0x10000};
  int32_t code = static_cast<uint8_t>(bytes[0]) & (0x7F >> bytes.size());
  for (const char byte : bytes.substr(1)) {
    if ((byte & 0xC0) != 0x80) return -1;
    code = code << 6 | (byte & 0x3F);
  }
  return code < kLeastByLength[bytes.size()] || code >= kCodePoints || IsSurrogate(code) ? -1
                                                                                         : code;
}

void RequireText(const MappedFile& file) {
  const size_t zero = file.text().find('\0');
  Require(zero == std::string_view::npos, file.path(), " is not a text file: byte ", zero,
          " is 0; expected UTF-8, so unpack or convert it");
}

}  // namespace

int32_t TextFile::TakeCharacter(std::string_view& text) {
  if (text.starts_with("\r\n")) text.remove_prefix(1);
  const auto first = static_cast<uint8_t>(text.front());
  const size_t length = std::countl_one(first);
  if (2 <= length && length <= 4 && length <= text.size()) {
    const int32_t code = DecodeMultibyte(text.substr(0, length));
    if (code >= 0) {
      text.remove_prefix(length);
      return code;
    }
  }
  text.remove_prefix(1);
  return length == 0 ? first : kStrayBytes + first;
}

TextFile::TextFile(const std::filesystem::path& path)
    : file_(path), text_(AsUtf8(path, file_.text())) {
  RequireText(file_);
  Require(!text_.empty(), path, " is empty; expected text");
  std::vector<bool> seen(kCodePoints);
  ForEach([&](int32_t code) {
    ++size_;
    if (seen[code]) return;
    seen[code] = true;
    alphabet_.push_back(code);
  });
  std::sort(alphabet_.begin(), alphabet_.end());
  LOG_IF(WARNING, std::any_of(alphabet_.begin(), alphabet_.end(), IsSurrogate))
      << path << " has bytes that are not UTF-8; each counts as a character";
}

Vocabulary::Vocabulary(std::vector<int32_t> characters) : code_points_(std::move(characters)) {
  code_points_.push_back(-1);
  std::sort(code_points_.begin(), code_points_.end());
  code_points_.erase(std::unique(code_points_.begin(), code_points_.end()), code_points_.end());
  constexpr int64_t kMostCharacters = std::numeric_limits<Token>::max();
  Require(size() - 1 <= kMostCharacters, "the text has ", size() - 1,
          " different characters; the limit is ", kMostCharacters);
}

Vocabulary Vocabulary::FromCodePoints(const std::vector<int32_t>& code_points) {
  Vocabulary vocabulary(code_points);
  Require(
      vocabulary.code_points() == code_points && code_points.front() == -1 &&
          code_points.back() < kCodePoints,
      "the vocabulary is damaged; expected -1, and then Unicode code points in ascending order");
  return vocabulary;
}

std::vector<Token> Vocabulary::Encode(const TextFile& file) const {
  std::vector<Token> token_of(std::max(code_points_.back(), file.alphabet().back()) + 1, kOther);
  for (int64_t token = 1; token < size(); ++token) {
    token_of[code_points_[token]] = static_cast<Token>(token);
  }
  std::vector<Token> tokens = {kOther};
  tokens.reserve(file.size() + 1);
  int64_t unknown = 0;
  int32_t first_unknown = 0;
  file.ForEach([&](int32_t code) {
    tokens.push_back(token_of[code]);
    if (tokens.back() == kOther && unknown++ == 0) first_unknown = code;
  });
  LOG_IF(WARNING, unknown > 0) << file.path() << ": the model's vocabulary lacks " << unknown
                               << " of its characters, such as "
                               << fmt::format("U+{:04X}", first_unknown)
                               << "; they all become token 0";
  return tokens;
}

}  // namespace shoal
