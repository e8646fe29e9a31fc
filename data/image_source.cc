#include "data/image_source.h"

#include <glog/logging.h>

#include <optional>
#include <unordered_map>
#include <utility>

#include "data/corrupt_images.h"
#include "engine/text.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

ImageList LoadList(const fs::path& path) { return ImageList::Parse(MappedFile(path).text(), path); }

class ImageFiles final : public ImageSource {
 public:
  ImageFiles(ImageList list, fs::path list_path, fs::path root)
      : list_(std::move(list)), list_path_(std::move(list_path)), root_(std::move(root)) {}

  int64_t size() const override { return list_.size(); }
  const ImageList* list() const override { return &list_; }

  void ReadLabels(int64_t index, ImageRecord& record) const override {
    record.id = list_.id(index);
    record.labels.assign(list_.labels(index).begin(), list_.labels(index).end());
  }

  void Read(int64_t index, ImageRecord& record) const override try {
    ReadLabels(index, record);
    const InputFile file(root_ / list_.path(index));
    Require(file.size() <= kMaxRecordBytes, "it has ", file.size(), " bytes; the limit is ",
            kMaxRecordBytes);
    record.image_offset = 0;
    record.bytes.resize(file.size());
    file.ReadAt(0, record.bytes);
  } catch (const Error& error) {
    RejectImage(error.what());
  }

  std::string Describe(int64_t index) const override {
    const fs::path image = root_ / list_.path(index);
    if (list_path_.empty()) return StrCat(image);
    return StrCat(list_path_, ", line ", list_.line(index), " (", image, ")");
  }

 private:
  ImageList list_;
  fs::path list_path_;  // Empty for a folder.
  fs::path root_;
};

class ImageRecords final : public ImageSource {
 public:
  ImageRecords(const fs::path& path, const fs::path& index, fs::path label_path)
      : file_(path, index), label_path_(std::move(label_path)) {
    if (label_path_.empty()) return;
    labels_ = LoadList(label_path_);
    for (int64_t row = 0; row < labels_.size(); ++row) rows_[labels_.id(row)] = row;
  }

  int64_t size() const override { return file_.size(); }
  std::string Describe(int64_t index) const override { return file_.Describe(index); }

  void Read(int64_t index, ImageRecord& record) const override {
    file_.Read(index, record);
    ReplaceLabels(index, record);
  }

  void ReadLabels(int64_t index, ImageRecord& record) const override {
    file_.ReadLabels(index, record);
    ReplaceLabels(index, record);
  }

 private:
  void ReplaceLabels(int64_t index, ImageRecord& record) const {
    if (label_path_.empty()) return;
    const auto found = rows_.find(record.id);
    if (found == rows_.end()) {
      Fail(Describe(index), ": ", label_path_, " has no line for its id, ", record.id);
    }
    const std::span<const float> labels = labels_.labels(found->second);
    record.labels.assign(labels.begin(), labels.end());
  }

  RecordFile file_;
  fs::path label_path_;
  ImageList labels_;
  std::unordered_map<uint64_t, int64_t> rows_;  // By id.
};

fs::path IndexBeside(const fs::path& records) {
  const fs::path index = fs::path(records).replace_extension(".idx");
  std::error_code unreadable;
  return index != records && fs::exists(index, unreadable) ? index : fs::path();
}

}  // namespace

ImageSourceKind ImageSourceKindOf(const fs::path& path) {
  std::error_code unreadable;
  if (path.native().ends_with('/') || fs::is_directory(path, unreadable)) {
    return ImageSourceKind::kFolder;
  }
  const std::string ending = ToLower(path.extension().native());
  if (ending == ".rec") return ImageSourceKind::kRecords;
  return ending == ".lst" ? ImageSourceKind::kList : ImageSourceKind::kNone;
}

std::shared_ptr<const ImageSource> OpenImageSource(const fs::path& path,
                                                   const ImageSourceOptions& options) {
  const ImageSourceKind kind = ImageSourceKindOf(path);
  if (kind == ImageSourceKind::kFolder) {
    return std::make_shared<ImageFiles>(ImageList::OfFolder(path, options.classes), "", path);
  }
  if (kind == ImageSourceKind::kList) {
    return std::make_shared<ImageFiles>(LoadList(path), path,
                                        options.root.empty() ? path.parent_path() : options.root);
  }
  return std::make_shared<ImageRecords>(
      path, options.index.empty() ? IndexBeside(path) : options.index, options.label_list);
}

void CorruptImages::Skip(const ImageSource& source, int64_t index, const CorruptImage& cause) {
  const std::string message = StrCat(source.Describe(index), ": ", cause.what());
  Require(limit_ > 0, message, "; train and pack skip such images with --max-corrupt-images");
  const std::lock_guard lock(mutex_);
  if (indices_.contains(index)) return;
  Require(std::ssize(indices_) < limit_, message, "; that is one more corrupt image than the ",
          limit_, " of --max-corrupt-images");
  Require(std::ssize(indices_) + 1 < source.size(), message, "; every image is corrupt");
  indices_.insert(index);
  LOG(WARNING) << "skipping " << message;
}

std::vector<int64_t> CorruptImages::List() const {
  const std::lock_guard lock(mutex_);
  return {indices_.begin(), indices_.end()};
}

}  // namespace shoal
