#include "net/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>
#include <random>

#include <shoal/engine/error.h>

namespace shoal::protocol {
namespace {

// Places begin at multiples of this. The first holds the counts of readers, one for each.
constexpr int64_t kUnitBytes = int64_t{64} << 10;
static_assert(SharedMemory::kBytes / kUnitBytes * sizeof(int32_t) == kUnitBytes);

std::string NameOf(uint64_t token) { return StrCat("shoal-", token); }

// Passing a limit on file sizes would raise a signal, and one on addresses is better spent on
// arrays.
bool LimitsAllow() {
  rlimit file{};
  rlimit addresses{};
  return getrlimit(RLIMIT_FSIZE, &file) == 0 && file.rlim_cur >= SharedMemory::kBytes &&
         getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur == RLIM_INFINITY;
}

}  // namespace

std::shared_ptr<SharedMemory> SharedMemory::Create() {
  if (!LimitsAllow()) return nullptr;
  std::random_device source;
  const uint64_t token = std::uniform_int_distribution<uint64_t>(1)(source);
  Fd fd(memfd_create(NameOf(token).c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.is_open()) return nullptr;
  if (ftruncate(fd.get(), kBytes) == 0) {
    fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
  }
  return MapFile(std::move(fd), token);
}

// The number may mean another process here, as in another container, so the name is checked first.
std::shared_ptr<SharedMemory> SharedMemory::Map(const MemoryOffer& offer) {
  const std::string path = StrCat("/proc/", offer.pid, "/fd/", offer.fd);
  std::error_code ignored;
  const std::string name = std::filesystem::read_symlink(path, ignored);
  if (!LimitsAllow() || name != StrCat("/memfd:", NameOf(offer.token), " (deleted)"))
    return nullptr;
  Fd fd(open(path.c_str(), O_RDWR | O_CLOEXEC));
  return fd.is_open() ? MapFile(std::move(fd), offer.token) : nullptr;
}

std::shared_ptr<SharedMemory> SharedMemory::MapFile(Fd fd, uint64_t token) {
  struct stat status {};
  const int seals = fcntl(fd.get(), F_GET_SEALS);
  // Memory that could shrink would kill its reader with SIGBUS.
  const bool fits = seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(fd.get(), &status) == 0 &&
                    status.st_size == kBytes;
  if (!fits) return nullptr;
  void* base = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (base == MAP_FAILED) return nullptr;
  madvise(base, kBytes, MADV_DONTDUMP);
  return std::shared_ptr<SharedMemory>(
      new SharedMemory(std::move(fd), token, static_cast<std::byte*>(base)));
}

SharedMemory::~SharedMemory() { munmap(base_, kBytes); }

MemoryOffer SharedMemory::offer() const {
  return {.pid = getpid(), .fd = fd_.get(), .token = token_};
}

std::atomic_ref<int32_t> SharedMemory::ReadersAt(int64_t offset) const {
  return std::atomic_ref(reinterpret_cast<int32_t*>(base_)[offset / kUnitBytes]);
}

// The first free place, so that a few are used again and again, and stay in cache.
std::optional<int64_t> SharedMemory::FindPlace(int64_t bytes) {
  const auto size = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(bytes, kUnitBytes)));
  std::vector<int64_t>& places = places_[size];
  for (const int64_t offset : places) {
    if (ReadersAt(offset).load(std::memory_order_acquire) == 0) return offset;
  }
  const int64_t offset = kUnitBytes + used_bytes_;
  if (size > kBytes - offset) return std::nullopt;
  used_bytes_ += size;
  return places.emplace_back(offset);
}

std::optional<Payload> SharedMemory::Store(const Payload& payload) {
  const std::optional<int64_t> offset = FindPlace(payload.size());
  if (!offset) return std::nullopt;
  std::memcpy(base_ + *offset, payload.bytes.data(), payload.size());
  ReadersAt(*offset).store(1, std::memory_order_release);
  return Adopt({*offset, payload.size()});
}

SharedBytes SharedMemory::Lend(const Payload& stored) {
  const int64_t offset = stored.bytes.data() - base_;
  ReadersAt(offset).fetch_add(1, std::memory_order_release);
  return {offset, stored.size()};
}

Payload SharedMemory::Adopt(SharedBytes bytes) {
  Require(bytes.offset > 0 && bytes.offset % kUnitBytes == 0 && bytes.size <= kBytes - bytes.offset,
          "a payload lies outside the shared memory");
  Require(ReadersAt(bytes.offset).load(std::memory_order_acquire) > 0,
          "a payload in shared memory was not lent");
  const auto release = [memory = shared_from_this(), offset = bytes.offset](const void* /*data*/) {
    memory->ReadersAt(offset).fetch_sub(1, std::memory_order_release);
  };
  const std::byte* data = base_ + bytes.offset;
  return {std::shared_ptr<const void>(data, release), {data, static_cast<size_t>(bytes.size)}};
}

}  // namespace shoal::protocol
