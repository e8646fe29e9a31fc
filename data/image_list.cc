#include "data/image_list.h"

#include <fmt/format.h>
#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "data/dataset.h"
#include "data/text_rows.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

bool HasImageEnding(std::string_view name) {
  const std::string ending = ToLower(name.substr(std::min(name.rfind('.'), name.size())));
  return ending == ".jpg" || ending == ".jpeg" || ending == ".png";
}

bool HasControlCharacter(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char letter) { return letter < ' '; });
}

bool IsTitle(const TextRows& rows) {
  return !ParseNumber<double>(rows.field(0)) && !HasImageEnding(rows.From(0)) &&
         rows.From(0).find('\0') == std::string_view::npos;
}

// Returns the path, which is all that follows the numbers.
std::string ParseLabelsAndPath(const TextRows& rows, std::vector<float>& labels) {
  if (rows.size() < 3) {
    rows.Reject("expected an index, a label and a path, with tabs between them, but found ",
                QuoteStart(rows.From(0)));
  }
  labels.clear();
  size_t next = 1;
  for (; next + 1 < rows.size(); ++next) {
    const std::optional<float> label = ParseNumber<float>(rows.field(next));
    if (!label || !std::isfinite(*label)) break;
    labels.push_back(*label);
  }
  std::string path(rows.From(next));
  if (labels.empty() || path.find('\t') != path.npos) {
    rows.Reject("a label is ", QuoteStart(rows.field(next)),
                "; expected a number such as 3 or 0.5, and the path last");
  }
  if (HasControlCharacter(path)) {
    rows.Reject("the path ", QuoteStart(path), " has a control character");
  }
  std::ranges::replace(path, '\\', '/');  // As im2rec writes them on Windows.
  return path;
}

// Without what file managers and archivers leave behind.
std::vector<fs::directory_entry> ListVisible(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') || name == "__MACOSX" || name == "Thumbs.db") continue;
    Require(!HasControlCharacter(name), folder, " holds ", QuoteStart(name),
            ", whose name has a control character; rename it");
    entries.push_back(entry);
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

struct LeftOut {
  void Add(const fs::path& path) {
    if (count++ == 0) first = path;
  }

  int64_t count = 0;
  fs::path first;
};

// Links to folders are not followed here, since they may form a loop.
void FindImages(const fs::path& folder, const std::string& prefix, std::vector<std::string>& images,
                LeftOut& left_out) {
  for (const fs::directory_entry& entry : ListVisible(folder)) {
    const std::string name = prefix + "/" + entry.path().filename().string();
    if (!entry.is_symlink() && entry.is_directory()) {
      FindImages(entry.path(), name, images, left_out);
    } else if (HasImageEnding(name)) {
      images.push_back(name);
    } else {
      left_out.Add(entry.path());
    }
  }
}

}  // namespace

std::string_view ImageList::path(int64_t row) const {
  const size_t begin = row == 0 ? 0 : rows_[row - 1].path_end;
  return std::string_view(paths_).substr(begin, rows_[row].path_end - begin);
}

void ImageList::Add(uint64_t id, int64_t line, std::span<const float> labels,
                    std::string_view path) {
  Require(size() < kMaxSamples, "there are more images than the limit of ", kMaxSamples);
  label_width_ = labels.size();
  labels_.insert(labels_.end(), labels.begin(), labels.end());
  paths_ += path;
  rows_.push_back({id, line, paths_.size()});
}

ImageList ImageList::Parse(std::string_view text, const fs::path& path) {
  ImageList list;
  std::vector<float> labels;
  for (TextRows rows(text, path); rows.Next();) {
    if (list.size() == 0 && IsTitle(rows)) continue;
    const std::string image = ParseLabelsAndPath(rows, labels);
    const std::optional<uint64_t> id = rows.WholeNumber<uint64_t>(0);
    if (!id) {
      rows.Reject("the index is ", QuoteStart(rows.field(0)),
                  "; expected a whole number from 0 up");
    }
    if (list.size() > 0 && labels.size() != list.label_width_) {
      rows.Reject("it has ", labels.size(), " labels, but line ", list.line(0), " has ",
                  list.label_width_);
    }
    list.Add(*id, rows.line(), labels, image);
  }
  Require(list.size() > 0, path, " has no line with an index, a label and a path");
  return list;
}

ImageList ImageList::OfFolder(const fs::path& folder, const std::vector<std::string>& classes) try {
  ImageList list;
  list.classes_ = classes;
  std::map<std::string, size_t> numbers;
  for (const std::string& name : classes) numbers.emplace(name, numbers.size());
  LeftOut left_out;
  for (const fs::directory_entry& entry : ListVisible(folder)) {
    const std::string name = entry.path().filename();
    if (!entry.is_directory()) {
      if (HasImageEnding(name)) left_out.Add(entry.path());
      continue;
    }
    if (numbers.emplace(name, numbers.size()).second) {
      if (!classes.empty()) {
        Fail(entry.path(), " is not a class of the training images; ", SuggestName(name, classes));
      }
      list.classes_.push_back(name);
    }
    const auto label = static_cast<float>(numbers.at(name));
    std::vector<std::string> images;
    FindImages(entry.path(), name, images, left_out);
    for (const std::string& image : images) list.Add(list.size(), 0, {&label, 1}, image);
  }
  Require(list.size() > 0, folder,
          " has no .jpg, .jpeg or .png file in a subfolder; expected a "
          "subfolder for each class");
  LOG_IF(WARNING, left_out.count > 0)
      << "left out of " << folder
      << ", as not a .jpg, .jpeg or .png file in a class's subfolder: " << left_out.first
      << (left_out.count > 1 ? StrCat(" and ", left_out.count - 1, " more") : "");
  return list;
} catch (const fs::filesystem_error& error) {
  Fail("cannot read ", error.path1().empty() ? folder : error.path1(), ": ",
       error.code().message());
}

std::string FormatListLine(uint64_t id, std::span<const float> labels, std::string_view path) {
  return fmt::format("{}\t{}\t{}\n", id, fmt::join(labels, "\t"), path);
}

}  // namespace shoal
