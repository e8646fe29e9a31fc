#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "data/image_list.h"
#include "data/recordio.h"

namespace shoal {

// Encoded images with labels, which stay on disk until they are read. Any thread may read it.
class ImageSource {
 public:
  virtual ~ImageSource() = default;

  virtual int64_t size() const = 0;
  // Throws CorruptImage for an image file that cannot be read, and Error for a damaged .rec.
  virtual void Read(int64_t index, ImageRecord& record) const = 0;
  // Only the id and the labels.
  virtual void ReadLabels(int64_t index, ImageRecord& record) const = 0;
  // Where the image is, for messages.
  virtual std::string Describe(int64_t index) const = 0;
  // Null for a .rec.
  virtual const ImageList* list() const { return nullptr; }
};

struct ImageSourceOptions {
  // For a .rec.
  std::filesystem::path index;       // By default the .idx beside it, if there is one.
  std::filesystem::path label_list;  // A .lst whose labels replace those of the records, by id.
  // For a .lst: where its paths start. By default its own folder.
  std::filesystem::path root;
  // For a folder: the names that number its subfolders. By default their own, sorted.
  std::vector<std::string> classes;
};

enum class ImageSourceKind { kNone, kRecords, kList, kFolder };

// By the ending .rec or .lst, in any case, or by being a folder.
ImageSourceKind ImageSourceKindOf(const std::filesystem::path& path);

// Opens a folder or a .lst, and anything else as a .rec. It has at least one image.
std::shared_ptr<const ImageSource> OpenImageSource(const std::filesystem::path& path,
                                                   const ImageSourceOptions& options = {});

}  // namespace shoal
