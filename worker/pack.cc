#include "worker/pack.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <vector>

#include "data/augmentation.h"
#include "data/corrupt_images.h"
#include "data/dataset.h"
#include "data/image_kernels.h"
#include "data/image_source.h"
#include "data/jpeg.h"
#include "data/mapped_file.h"
#include "data/parallel_for.h"
#include "data/sharding.h"
#include "engine/cpu_threads.h"
#include "engine/text.h"
#include "worker/flags.h"
#include "worker/progress.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr int kUsualQuality = 95;     // As in MXNet's im2rec.py.
constexpr int kImagesPerThread = 16;  // That are in memory at once.

void CheckPackOptions(const PackOptions& options) {
  const ImageSourceKind kind = ImageSourceKindOf(options.source);
  RequireUsage(kind == ImageSourceKind::kFolder || kind == ImageSourceKind::kList, "'",
               options.source, "' is not a folder or a .lst file");
  RequireUsage(ImageSourceKindOf(options.output) == ImageSourceKind::kRecords, "the output is '",
               options.output, "'; expected a file's name that ends in .rec");
  RequireInRange("--resize", options.resize.value_or(1), 1, kMaxImageSide);
  RequireInRange("--quality", options.quality.value_or(1), 1, 100);
  RequireInRange("--num-thread", options.num_thread.value_or(1), 1, kMaxImageThreads);
  RequireInRange("--max-corrupt-images", options.max_corrupt_images, 0, kMaxSamples);
}

// MXNet finds a record in the .idx by its id.
void RequireDistinctIds(const ImageList& list, const fs::path& path) {
  std::vector<std::pair<uint64_t, int64_t>> lines(list.size());
  for (int64_t row = 0; row < list.size(); ++row) lines[row] = {list.id(row), list.line(row)};
  std::sort(lines.begin(), lines.end());
  for (size_t i = 1; i < lines.size(); ++i) {
    Require(lines[i].first != lines[i - 1].first, path, ", line ", lines[i].second, ": the index ",
            lines[i].first, " is also that of line ", lines[i - 1].second);
  }
}

Raster DecodeResized(std::span<const std::byte> encoded, const View& view, ImageSize size,
                     PixelBuffer& buffer) {
  if (std::max(size.width, size.height) > kMaxImageSide ||
      size.width * size.height > kMaxImagePixels) {
    RejectImage("resized, it would have ", size.width, " x ", size.height,
                " pixels; the limits are ", kMaxImageSide, " a side and ", kMaxImagePixels,
                " in all");
  }
  Planes planes{.channels = view.image.grey ? 1 : 3,
                .height = static_cast<int>(size.height),
                .width = static_cast<int>(size.width)};
  const int reduction = ReductionFor(view.box, planes.width, planes.height);
  const Raster raster = DecodeImage(encoded, {planes.channels, view.box, reduction}, buffer);
  if (size.width == view.image.width && size.height == view.image.height) return raster;
  thread_local std::vector<float> values;
  values.resize(planes.channels * planes.plane_size());
  planes.values = values.data();
  Resample(raster, view, {}, planes);
  return RoundToPixels(planes, buffer);
}

// Even an image that is stored as it is gets decoded, so that training meets no corrupt one.
void Prepare(const PackOptions& options, ImageRecord& record) {
  thread_local PixelBuffer buffer;
  const ImageInfo image = ReadImageInfo(record.image());
  const View whole{image,
                   {0, 0, static_cast<double>(image.width), static_cast<double>(image.height)}};
  const int shorter = std::min(image.width, image.height);
  const int side = options.resize.value_or(shorter);
  if (side == shorter && !options.quality) {
    DecodeImage(record.image(), {.channels = 1, .box = whole.box, .reduction = 8}, buffer);
    return;
  }
  const Raster raster = DecodeResized(record.image(), whole, WithShorterSide(image, side), buffer);
  EncodeJpeg(raster, options.quality.value_or(kUsualQuality), record.bytes);
}

// On a terminal a bar, and anywhere else a line of the log now and then.
class PackProgress {
 public:
  explicit PackProgress(int64_t total) : total_(total) {}

  void Show(int64_t done) {
    const Clock::time_point now = Clock::now();
    if (now < next_) return;
    next_ = now + interval();
    const double rate =
        static_cast<double>(done) / std::chrono::duration<double>(now - start_).count();
    const std::string left = fmt::format("{}/{} ", done, total_);
    const std::string right =
        fmt::format("{:.0f} images/s  {} left", rate,
                    FormatDuration(static_cast<double>(total_ - done) / rate));
    if (!bar_.on_terminal()) {
      LOG(INFO) << "packed " << left << " " << right;
      return;
    }
    const double share = static_cast<double>(done) / static_cast<double>(total_);
    bar_.Draw(
        FormatBar("packing ", share, fmt::format("{} {}", left, right), StatusLine::columns()));
  }

  void Erase() { bar_.Erase(); }

 private:
  using Clock = std::chrono::steady_clock;

  std::chrono::milliseconds interval() const {
    return std::chrono::milliseconds(bar_.on_terminal() ? 250 : 10'000);
  }

  int64_t total_;
  StatusLine bar_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_ = bar_.on_terminal() ? start_ : start_ + interval();
};

// OUT.rec, OUT.idx and for a folder OUT.lst.
class PackedFiles {
 public:
  explicit PackedFiles(const PackOptions& options)
      : records_(options.output, Beside(options, ".idx")) {
    if (ImageSourceKindOf(options.source) != ImageSourceKind::kFolder) return;
    list_path_ = Beside(options, ".lst");
    list_.emplace(list_path_);
    const fs::path root =
        options.root.empty() ? fs::absolute(options.output).parent_path() : fs::path(options.root);
    folder_ = fs::relative(options.source, root);
  }

  void Write(const ImageRecord& record, std::string_view path) {
    records_.Write(record);
    if (!list_) return;
    const fs::path listed = (folder_ / path).lexically_normal();
    list_->WriteText(FormatListLine(record.id, record.labels, listed.native()));
  }

  // Returns the size of the .rec.
  int64_t Commit() {
    records_.Commit();
    if (list_) CommitList();
    return records_.size_bytes();
  }

 private:
  // A list that is there may be the user's only copy of some labels.
  void CommitList() {
    if (!fs::exists(list_path_)) return list_->Commit();
    fs::path kept;
    for (int number = 1; kept.empty() || fs::exists(kept); ++number) {
      kept = StrCat(list_path_.native(), ".", number);
    }
    fs::copy_file(list_path_, kept);
    list_->Commit();
    const bool same = MappedFile(kept).text() == MappedFile(list_path_).text();
    if (same) fs::remove(kept);
    LOG_IF(WARNING, !same) << "the former " << list_path_ << " is kept as " << kept;
  }

  static fs::path Beside(const PackOptions& options, const char* ending) {
    return fs::path(options.output).replace_extension(ending);
  }

  RecordWriter records_;
  std::optional<AtomicFile> list_;
  fs::path list_path_;
  fs::path folder_;  // As the .lst reaches it.
};

std::vector<uint32_t> OrderOf(const ImageList& list, const PackOptions& options) {
  if (options.seed || !list.classes().empty()) {
    return ShuffledOrder(list.size(), options.seed.value_or(0), 0);
  }
  std::vector<uint32_t> order(list.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

struct Slot {
  ImageRecord record;
  std::optional<CorruptImage> failure;
};

// Returns how many were skipped. They are written in order, so the threads change no byte.
int64_t WriteImages(const ImageSource& source, const PackOptions& options, PackedFiles& files) {
  const std::vector<uint32_t> order = OrderOf(*source.list(), options);
  const int threads = options.num_thread.value_or(CpuThreads());
  std::vector<Slot> slots(threads * kImagesPerThread);
  CorruptImages corrupt(options.max_corrupt_images);
  PackProgress progress(source.size());
  for (int64_t first = 0; first < source.size(); first += std::ssize(slots)) {
    const int64_t count = std::min(std::ssize(slots), source.size() - first);
    ForEachInParallel(count, threads, [&](int64_t i) {
      slots[i].failure.reset();
      try {
        source.Read(order[first + i], slots[i].record);
        Prepare(options, slots[i].record);
      } catch (const CorruptImage& cause) {
        slots[i].failure = cause;
      }
    });
    for (int64_t i = 0; i < count; ++i) {
      if (slots[i].failure) {
        progress.Erase();
        corrupt.Skip(source, order[first + i], *slots[i].failure);
      } else {
        files.Write(slots[i].record, source.list()->path(order[first + i]));
      }
    }
    progress.Show(first + count);
  }
  return std::ssize(corrupt.List());
}

}  // namespace

void Pack(const PackOptions& options) {
  CheckPackOptions(options);
  PackedFiles files(options);
  const auto source = OpenImageSource(options.source, {.root = options.root});
  const ImageList& list = *source->list();
  RequireDistinctIds(list, options.source);
  const int64_t skipped = WriteImages(*source, options, files);
  const int64_t bytes = files.Commit();
  LOG(INFO) << "packed " << list.size() - skipped << " images"
            << (list.classes().empty() ? "" : StrCat(" of ", list.classes().size(), " classes"))
            << " into " << fs::path(options.output) << ", " << FormatBytes(bytes)
            << (skipped > 0 ? StrCat("; corrupt images skipped: ", skipped) : "");
}

}  // namespace shoal
