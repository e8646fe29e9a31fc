#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <span>
#include <string_view>
#include <utility>

#include <shoal/engine/dtype.h>
#include <shoal/engine/error.h>
#include <shoal/engine/shape.h>

#include "data/mapped_file.h"

namespace shoal {

static_assert(std::endian::native == std::endian::little, "files are read as little-endian");

// The most axes that an array in a file may have, as in NumPy 2.
constexpr int kMaxFileAxes = 64;

template <class... Parts>
[[noreturn]] void FailAtByte(const std::filesystem::path& path, int64_t offset,
                             const Parts&... parts) {
  Fail(path, ", byte ", offset, ": ", parts...);
}

// Reads a file's fields in order and never past its end. `what` names a field in errors.
class ByteReader {
 public:
  explicit ByteReader(const MappedFile& file) : ByteReader(file.path(), file.bytes()) {}
  // `path` only names the bytes in errors.
  ByteReader(std::filesystem::path path, std::span<const std::byte> bytes)
      : path_(std::move(path)), bytes_(bytes) {}

  std::span<const std::byte> Take(uint64_t bytes, std::string_view what) {
    field_offset_ = offset_;
    if (bytes > remaining()) {
      Reject("expected ", bytes, " bytes for ", what, ", but the file ends at byte ", bytes_.size(),
             "; it is cut off or corrupt");
    }
    offset_ += bytes;
    return bytes_.subspan(field_offset_, bytes);
  }

  std::string_view TakeText(uint64_t bytes, std::string_view what) {
    return {reinterpret_cast<const char*>(Take(bytes, what).data()), bytes};
  }

  std::span<const std::byte> TakeElements(const Shape& shape, DType dtype) {
    const int64_t bytes = Checked([&] { return shape.size() * SizeOf(dtype); });
    return Take(bytes, StrCat("the values of ", dtype, " ", shape));
  }

  template <class T>
  T Read(std::string_view what) {
    T value;
    std::memcpy(&value, Take(sizeof(T), what).data(), sizeof(T));
    return value;
  }

  uint64_t remaining() const { return bytes_.size() - offset_; }

  // Throws about the field that was read last.
  template <class... Parts>
  [[noreturn]] void Reject(const Parts&... parts) const {
    RejectAt(field_offset_, parts...);
  }
  template <class... Parts>
  [[noreturn]] void RejectAt(int64_t offset, const Parts&... parts) const {
    FailAtByte(path_, offset, parts...);
  }

  // Blames that field for an Error of `interpret`.
  template <class Function>
  auto Checked(const Function& interpret) const -> decltype(interpret()) {
    try {
      return interpret();
    } catch (const Error& error) {
      Reject(error.what());
    }
  }

 private:
  std::filesystem::path path_;
  std::span<const std::byte> bytes_;
  uint64_t offset_ = 0;
  uint64_t field_offset_ = 0;
};

}  // namespace shoal
