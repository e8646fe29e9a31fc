#include "data/idx.h"

#include <endian.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <optional>

#include "data/byte_reader.h"

namespace shoal {
namespace {

constexpr int64_t kPieceBytes = int64_t{1} << 20;
constexpr int64_t kMaxDeflateRatio = 1032;

// zlib passes a file that is not gzipped through unchanged.
class GzipReader {
 public:
  explicit GzipReader(const std::filesystem::path& path)
      : path_(path),
        file_bytes_(RegularFileSize(path)),
        file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (file_ == nullptr) Fail("cannot read ", path, ": ", std::strerror(errno));
    gzbuffer(file_.get(), 128U << 10U);
  }

  int64_t offset() const { return offset_; }
  bool gzipped() const { return gzdirect(file_.get()) == 0; }

  // No file of this length holds more.
  int64_t MaxRemainingBytes() const {
    return file_bytes_ * (gzipped() ? kMaxDeflateRatio : 1) - offset_;
  }

  void Read(void* target, int64_t bytes, std::string_view what) {
    if (ReadSome(target, bytes) < bytes) {
      FailAtByte(path_, offset_, "the file ends within ", what, "; it is cut off or corrupt");
    }
  }

  // Reading to the end also makes zlib compare the checksum.
  void RequireEnd() {
    char extra = 0;
    if (ReadSome(&extra, 1) > 0) {
      FailAtByte(path_, offset_ - 1, "more values follow than the header counts");
    }
  }

 private:
  int64_t ReadSome(void* target, int64_t bytes) {
    const int count = gzread(file_.get(), target, static_cast<unsigned>(bytes));
    offset_ += std::max(count, 0);
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) FailAtByte(path_, offset_, std::strerror(errno));
    if (status != Z_OK) FailAtByte(path_, offset_, "the gzip stream is cut off or corrupt");
    return count;
  }

  std::filesystem::path path_;
  int64_t file_bytes_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
  int64_t offset_ = 0;
};

std::optional<DType> TypeOfCode(uint8_t code) {
  // clang-format off
  switch (code) {
    case 0x08: return DType::kUint8;
    case 0x09: return DType::kInt8;
    case 0x0B: return DType::kInt16;
    case 0x0C: return DType::kInt32;
    case 0x0D: return DType::kFloat32;
    case 0x0E: return DType::kFloat64;
    default: return std::nullopt;
  }
  // clang-format on
}

IdxArray ReadHeader(GzipReader& reader, const std::filesystem::path& path) {
  std::array<uint8_t, 4> magic{};
  reader.Read(magic.data(), magic.size(), "the header");
  const std::optional<DType> dtype = TypeOfCode(magic[2]);
  if (magic[0] != 0 || magic[1] != 0 || !dtype || magic[3] == 0 || magic[3] > kMaxFileAxes) {
    FailAtByte(path, 0, "this is not an idx file, which starts with bytes such as 00 00 08 03",
               reader.gzipped() ? "; other formats must be unpacked first" : "");
  }
  std::vector<int64_t> dims(magic[3]);
  auto size = static_cast<double>(SizeOf(*dtype));  // The product may pass any integer.
  for (int64_t& dim : dims) {
    uint32_t extent = 0;
    reader.Read(&extent, sizeof(extent), "the header");
    dim = be32toh(extent);
    if (dim == 0) FailAtByte(path, reader.offset() - 4, "an extent is 0, so it holds no values");
    size *= static_cast<double>(dim);
    if (size > static_cast<double>(reader.MaxRemainingBytes())) {
      FailAtByte(path, reader.offset() - 4, "an extent of ", dim,
                 " needs more bytes than the file holds; it is cut off or corrupt");
    }
  }
  return {.shape = Shape(std::move(dims)), .dtype = *dtype};
}

}  // namespace

IdxArray LoadIdx(const std::filesystem::path& path) {
  GzipReader reader(path);
  IdxArray array = ReadHeader(reader, path);
  const int64_t width = SizeOf(array.dtype);
  const int64_t size = array.shape.size() * width;
  // Pages are touched only as values arrive, since a gzipped file's length proves little.
  array.values.reserve(std::min(size, 256 * kPieceBytes));
  for (int64_t done = 0; done < size; done = std::ssize(array.values)) {
    const int64_t piece = std::min(kPieceBytes, size - done);
    array.values.resize(done + piece);
    reader.Read(&array.values[done], piece, "the values");
  }
  reader.RequireEnd();
  for (auto value = array.values.begin(); width > 1 && value != array.values.end();
       value += width) {
    std::reverse(value, value + width);
  }
  return array;
}

}  // namespace shoal
