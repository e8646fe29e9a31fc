// NCCL's non-blocking allreduce, send and receive. Ranks meet in a folder, so they may be in any
// process.
#include <nccl.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

#include <shoal/engine/error.h>

#include "gpu/simulator/simulator.h"

namespace shoal::simulator {
namespace {

namespace fs = std::filesystem;

struct Rank {
  fs::path File(int64_t round, int of) const { return folder / StrCat(round, ".", of); }

  void Offer(int64_t round, const std::string& bytes) const {
    const fs::path draft = folder / StrCat("draft.", rank);
    std::ofstream(draft, std::ios::binary) << bytes;
    std::error_code gone;
    fs::rename(draft, File(round, rank), gone);
    fs::remove(File(round - 2, rank), gone);
  }

  // Empty until all have made their offers.
  std::vector<std::string> Collect(int64_t round) const {
    std::vector<std::string> offers;
    for (int other = 0; other < count; ++other) {
      const std::ifstream file(File(round, other), std::ios::binary);
      if (!file) return {};
      offers.push_back((std::ostringstream() << file.rdbuf()).str());
    }
    return offers;
  }

  fs::path folder;
  int rank;
  int count;
  int64_t rounds = 0;
  ncclResult_t joined = ncclInProgress;
  std::atomic<bool> aborted = false;
  std::atomic<bool> mismatched = false;
};

std::shared_ptr<Rank>& As(ncclComm_t handle) {
  return *reinterpret_cast<std::shared_ptr<Rank>*>(handle);
}

template <class T>
void Sum(const std::vector<std::string>& offers, void* result, size_t size) {
  std::vector<T> sum(size);
  std::vector<T> term(size);
  for (const std::string& offer : offers) {
    std::memcpy(term.data(), offer.data(), offer.size());
    for (size_t i = 0; i < size; ++i) sum[i] += term[i];
  }
  std::memcpy(result, sum.data(), size * sizeof(T));
}

template <class T>
cudaError_t EnqueueSum(const std::shared_ptr<Rank>& self, const void* source, void* result,
                       size_t size, cudaStream_t stream) {
  const auto offered = std::make_shared<bool>();
  return EnqueuePolled(stream, [=, round = ++self->rounds] {
    // As the real kernel, it ends at an abort, with any result.
    if (self->aborted) return true;
    if (!std::exchange(*offered, true)) {
      self->Offer(round, {static_cast<const char*>(source), size * sizeof(T)});
    }
    const std::vector<std::string> offers = self->Collect(round);
    for (const std::string& offer : offers) {
      if (offer.size() != size * sizeof(T)) self->mismatched = true;
    }
    if (offers.empty() || self->mismatched) return false;
    Sum<T>(offers, result, size);
    return true;
  });
}

// A round of two ranks, in which the receiver offers nothing. So a send waits for its receive.
ncclResult_t EnqueueTransfer(ncclComm_t handle, const void* source, void* target, size_t size,
                             ncclDataType_t type, int peer, cudaStream_t stream) {
  const std::shared_ptr<Rank> self = As(handle);
  if (self->joined != ncclSuccess || type != ncclUint8 || peer != 1 - self->rank) {
    return ncclInvalidUsage;
  }
  const auto offered = std::make_shared<bool>();
  const cudaError_t status = EnqueuePolled(stream, [=, round = ++self->rounds] {
    if (self->aborted) return true;
    if (!std::exchange(*offered, true)) {
      self->Offer(round,
                  source != nullptr ? std::string(static_cast<const char*>(source), size) : "");
    }
    const std::vector<std::string> offers = self->Collect(round);
    if (offers.empty()) return false;
    if (offers[peer].size() != (source != nullptr ? 0 : size)) self->mismatched = true;
    if (self->mismatched) return false;
    if (target != nullptr) std::memcpy(target, offers[peer].data(), size);
    return true;
  });
  return status == cudaSuccess ? ncclInProgress : ncclUnhandledCudaError;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

const char* ncclGetErrorString(ncclResult_t /*status*/) { return "the simulator refused"; }
const char* ncclGetLastError(ncclComm_t /*handle*/) { return "no more is known"; }
ncclResult_t ncclGroupStart() { return ncclSuccess; }
ncclResult_t ncclGroupEnd() { return ncclInProgress; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::string name = fs::temp_directory_path() / "nccl-XXXXXX";
  name.copy(id->internal, sizeof id->internal - 1);
  return mkdtemp(id->internal) != nullptr ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int count, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (config->blocking != 0 || rank >= count) return ncclInvalidArgument;
  *handle =
      reinterpret_cast<ncclComm_t>(new std::shared_ptr<Rank>(new Rank{id.internal, rank, count}));
  int device = 0;
  cudaGetDevice(&device);
  const char* host = std::getenv("NCCL_HOSTID");
  As(*handle)->Offer(0, StrCat(host != nullptr ? host : "", " ", device));
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  Rank& self = *As(handle);
  if (self.joined == ncclInProgress) {
    const std::vector<std::string> cards = self.Collect(0);
    const bool shared = std::set(cards.begin(), cards.end()).size() < cards.size();
    if (!cards.empty()) self.joined = shared ? ncclInvalidUsage : ncclSuccess;
  }
  *state = self.mismatched ? ncclRemoteError : self.joined;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  As(handle)->aborted = true;
  delete &As(handle);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* source, void* result, size_t size, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t handle, cudaStream_t stream) {
  if (As(handle)->joined != ncclSuccess || operation != ncclSum) return ncclInvalidUsage;
  auto enqueue = type == ncclFloat32 ? EnqueueSum<float> : EnqueueSum<double>;
  if (type == ncclUint8) enqueue = EnqueueSum<uint8_t>;
  if (type == ncclUint32) enqueue = EnqueueSum<uint32_t>;
  if (type == ncclUint64) enqueue = EnqueueSum<uint64_t>;
  const cudaError_t status = enqueue(As(handle), source, result, size, stream);
  return status == cudaSuccess ? ncclInProgress : ncclUnhandledCudaError;
}

ncclResult_t ncclSend(const void* source, size_t size, ncclDataType_t type, int peer,
                      ncclComm_t handle, cudaStream_t stream) {
  return EnqueueTransfer(handle, source, nullptr, size, type, peer, stream);
}

ncclResult_t ncclRecv(void* target, size_t size, ncclDataType_t type, int peer, ncclComm_t handle,
                      cudaStream_t stream) {
  return EnqueueTransfer(handle, nullptr, target, size, type, peer, stream);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace shoal::simulator
