#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

// Image files with their labels: what a .lst file or a folder of classes holds.
class ImageList {
 public:
  // Lines of an id, one or more labels and a path. `path` names the file in errors.
  static ImageList Parse(std::string_view text, const std::filesystem::path& path);
  // Each subfolder is a class, numbered by its place in `classes`, or if that is empty among the
  // sorted subfolders. The paths are relative to `folder`.
  static ImageList OfFolder(const std::filesystem::path& folder,
                            const std::vector<std::string>& classes = {});

  int64_t size() const { return std::ssize(rows_); }
  uint64_t id(int64_t row) const { return rows_[row].id; }
  std::span<const float> labels(int64_t row) const {
    return std::span(labels_).subspan(row * label_width_, label_width_);
  }
  std::string_view path(int64_t row) const;
  // From 1; 0 for a folder.
  int64_t line(int64_t row) const { return rows_[row].line; }
  // Of a folder.
  const std::vector<std::string>& classes() const { return classes_; }

 private:
  struct Row {
    uint64_t id = 0;
    int64_t line = 0;
    size_t path_end = 0;
  };

  void Add(uint64_t id, int64_t line, std::span<const float> labels, std::string_view path);

  std::vector<Row> rows_;
  size_t label_width_ = 1;
  std::vector<float> labels_;
  std::string paths_;  // End to end, since there may be millions.
  std::vector<std::string> classes_;
};

// A line of a .lst file, with its end.
std::string FormatListLine(uint64_t id, std::span<const float> labels, std::string_view path);

}  // namespace shoal
