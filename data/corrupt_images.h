#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <vector>

#include <shoal/engine/error.h>

namespace shoal {

class ImageSource;

// An image that cannot be read or decoded. The message gives the cause, but not the place.
class CorruptImage : public Error {
 public:
  using Error::Error;
};

template <class... Parts>
[[noreturn]] void RejectImage(const Parts&... parts) {
  throw CorruptImage(StrCat(parts...));
}

// The images of one source that have been skipped. Thread-safe.
class CorruptImages {
 public:
  explicit CorruptImages(int64_t limit) : limit_(limit) {}

  // Logs the image the first time. Throws Error, naming it, if it is one too many.
  void Skip(const ImageSource& source, int64_t index, const CorruptImage& cause);
  std::vector<int64_t> List() const;

 private:
  int64_t limit_;
  mutable std::mutex mutex_;
  std::set<int64_t> indices_;
};

}  // namespace shoal
