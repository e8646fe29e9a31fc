#include <cstring>

#include "kvstore/cuda/communicators.h"
#include "kvstore/gpu_link.h"

namespace shoal {
namespace {

class NcclLink final : public GpuLink {
 public:
  NcclLink(std::shared_ptr<Peers> peers, Context gpu, int end)
      : communicators_(std::move(peers), {gpu}), end_(end) {}

  void Join(const NDArray& name) override {
    ncclUniqueId id{};
    std::memcpy(&id, name.bytes(), sizeof id);
    communicators_.Join(id, end_, 2);
  }

  void Transfer(const NDArray& array, bool outgoing) override {
    communicators_.Run("a transfer", [&](int /*index*/, ncclComm_t handle, cudaStream_t stream) {
      const size_t size = array.size_bytes();
      return outgoing
                 ? SHOAL_NCCL(ncclSend)(array.bytes(), size, ncclUint8, 1 - end_, handle, stream)
                 : SHOAL_NCCL(ncclRecv)(array.bytes(), size, ncclUint8, 1 - end_, handle, stream);
    });
  }

 private:
  Communicators communicators_;
  int end_;
};

}  // namespace

NDArray GpuLink::MakeRoomForName(Engine& engine) {
  return NDArray({sizeof(ncclUniqueId)}, Context::Cpu(), DType::kUint8, engine);
}

NDArray GpuLink::MakeName(Engine& engine) {
  ncclUniqueId id{};
  CheckNccl(SHOAL_NCCL(ncclGetUniqueId)(&id), "starting");
  NDArray name = MakeRoomForName(engine);
  std::memcpy(name.bytes(), &id, sizeof id);
  return name;
}

std::shared_ptr<GpuLink> GpuLink::Create(std::shared_ptr<Peers> peers, Context gpu, int end) {
  return std::make_shared<NcclLink>(std::move(peers), gpu, end);
}

}  // namespace shoal
