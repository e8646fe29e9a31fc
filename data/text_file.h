#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "data/mapped_file.h"

namespace shoal {

using Token = uint16_t;

// A file of UTF-8 characters. A byte order mark is dropped, and CR LF is one newline. A byte that
// is no part of a UTF-8 character stands for itself, as U+DC00 plus its value, so 8-bit encodings
// work.
class TextFile {
 public:
  // Throws if the file holds no text, or is binary or UTF-16.
  explicit TextFile(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return file_.path(); }
  int64_t size() const { return size_; }
  // The code points that occur, in ascending order.
  const std::vector<int32_t>& alphabet() const { return alphabet_; }

  // Calls visit(code point) for each character.
  template <class Visit>
  void ForEach(const Visit& visit) const {
    for (std::string_view rest = text_; !rest.empty();) visit(TakeCharacter(rest));
  }

 private:
  static int32_t TakeCharacter(std::string_view& text);

  MappedFile file_;
  std::string_view text_;
  int64_t size_ = 0;
  std::vector<int32_t> alphabet_;
};

// Numbers the characters that a model knows, from 1 and in the order of their code points.
class Vocabulary {
 public:
  // Stands before the first character of a text, and for any character that is not listed.
  static constexpr Token kOther = 0;

  // Takes code points in any order, with repeats.
  explicit Vocabulary(std::vector<int32_t> characters);
  // The reverse of code_points(). Throws for a list that it cannot have returned.
  static Vocabulary FromCodePoints(const std::vector<int32_t>& code_points);

  int64_t size() const { return std::ssize(code_points_); }
  // By token, with -1 for kOther.
  const std::vector<int32_t>& code_points() const { return code_points_; }

  // Returns kOther, and then a token for each character. Warns of those that it does not know.
  std::vector<Token> Encode(const TextFile& file) const;

 private:
  std::vector<int32_t> code_points_;
};

}  // namespace shoal
