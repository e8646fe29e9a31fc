#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/profiler.h"
#include "kvstore/backends.h"
#include "kvstore/collective.h"
#include "kvstore/cuda/communicators.h"
#include "kvstore/staging.h"

namespace shoal {
namespace {

ncclDataType_t NcclTypeOf(DType dtype) {
  if (dtype == DType::kFloat32) return ncclFloat32;
  if (dtype == DType::kFloat64) return ncclFloat64;
  if (SizeOf(dtype) == 1) return ncclUint8;
  return SizeOf(dtype) == 4 ? ncclUint32 : ncclUint64;
}

void Sum(Communicators& communicators, const std::vector<NDArray>& arrays) {
  const BlockingExchange exchange("allreduce", arrays[0].size_bytes(), arrays[0].size_bytes());
  communicators.Run("an allreduce", [&](int index, ncclComm_t handle, cudaStream_t stream) {
    const NDArray& array = arrays[index];
    return SHOAL_NCCL(ncclAllReduce)(array.bytes(), array.bytes(), array.size(),
                                     NcclTypeOf(array.dtype()), ncclSum, handle, stream);
  });
}

// Rank 0's, as a sum to which the others add zeros.
ncclUniqueId ShareId(Peers& peers) {
  ncclUniqueId id{};
  if (peers.rank() == 0) CheckNccl(SHOAL_NCCL(ncclGetUniqueId)(&id), "starting");
  const std::vector<double> bytes =
      peers.Call({.numbers = {std::begin(id.internal), std::end(id.internal)}});
  std::ranges::transform(bytes, id.internal, [](double byte) { return static_cast<char>(byte); });
  return id;
}

class NcclCollective final : public Collective {
 public:
  explicit NcclCollective(std::shared_ptr<Peers> peers) : peers_(std::move(peers)) {}

  int64_t bucket_bytes() const override { return kGpuBucketBytes; }

  void UseDevices(const std::vector<Context>& devices) override {
    for (const Context device : devices) {
      Require(device.is_gpu(), "kvstore 'nccl' needs arrays on GPUs, but got one on ", device,
              "; use 'mpi' or 'dist_sync'");
    }
    // Each worker's number of GPUs, and then how many workers have other GPUs than before.
    std::vector<double> numbers(peers_->count());
    numbers[peers_->rank()] = static_cast<double>(devices.size());
    numbers.push_back(devices == devices_ ? 0 : 1);
    numbers = peers_->Call({.numbers = numbers});
    if (numbers.back() == 0) return;
    const auto before = [&numbers](int worker) {
      return static_cast<int>(std::accumulate(numbers.begin(), numbers.begin() + worker, 0.0));
    };
    communicators_ = nullptr;
    devices_ = devices;
    if (before(peers_->count()) == 1) return;
    const auto joined = std::make_shared<Communicators>(peers_, devices);
    joined->Join(ShareId(*peers_), before(peers_->rank()), before(peers_->count()));
    communicators_ = joined;
  }

  // A task on the host starts once the GPUs have filled the arrays, so no kernel of NCCL's takes
  // multiprocessors from backward only to wait for it.
  void QueueSum(const std::vector<NDArray>& arrays) override {
    if (communicators_ == nullptr) return;
    std::vector<Var> updated = {order_};
    for (const NDArray& array : arrays) updated.push_back(array.var());
    arrays[0].engine().Push({.reads = updated, .writes = updated, .lane = Lane::kCommunicate},
                            [communicators = communicators_, arrays](const RunContext&) {
                              Sum(*communicators, arrays);
                            });
  }

 private:
  std::shared_ptr<Peers> peers_;
  std::vector<Context> devices_;
  std::shared_ptr<Communicators> communicators_;  // Null if the job has one GPU.
  Var order_;
};

std::unique_ptr<Collective> MakeNcclCollective(const std::shared_ptr<Peers>& peers) {
  return std::make_unique<NcclCollective>(peers);
}

}  // namespace

std::unique_ptr<StoreBase> MakeNcclStore(const std::string& type, const GradientRules& /*rules*/) {
  return MakeAllreduceStore(type, JoinForNccl(), MakeNcclCollective);
}

}  // namespace shoal
