#include <cstdlib>
#include <mutex>
#include <set>
#include <utility>

#include <shoal/engine/error.h>

#include "engine/cuda/check.h"
#include "engine/gpu.h"

namespace shoal::gpu {
namespace {

constexpr int kOldestMajorCapability = 8;

struct Inventory {
  int count = 0;
  std::string why_none;
};

std::string VersionText(int version) { return StrCat(version / 1000, ".", version % 1000 / 10); }

Inventory TakeInventory() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return {.count = count};
  cudaGetLastError();
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return {.why_none = "no NVIDIA driver is installed (libcuda.so.1 was not found)"};
  }
  if (status == cudaErrorInsufficientDriver) {
    return {.why_none = StrCat("the NVIDIA driver is for CUDA ", VersionText(driver),
                               ", but this build needs ", VersionText(CUDART_VERSION))};
  }
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return {.why_none = StrCat(
              "the NVIDIA driver finds no GPU (", cudaGetErrorString(status), ")",
              visible != nullptr ? StrCat("; CUDA_VISIBLE_DEVICES is '", visible, "'") : "")};
}

const Inventory& GetInventory() {
  static const auto* const inventory = new Inventory(TakeInventory());
  return *inventory;
}

}  // namespace

void Check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or a library would report it again as its own.
  Fail("CUDA failed while ", action, ": ", cudaGetErrorString(status), " (",
       cudaGetErrorName(status), ")",
       status == cudaErrorNoKernelImageForDevice
           ? "; build for this card, for instance with the release preset"
           : "");
}

int DeviceCount() { return GetInventory().count; }

void RequireDevice(int device) {
  const Inventory& inventory = GetInventory();
  const Context ctx = Context::Gpu(device);
  Require(inventory.count > 0, "cannot use ", ctx, ": ", inventory.why_none);
  Require(device >= 0 && device < inventory.count, "cannot use ", ctx, ": this machine has ",
          inventory.count, inventory.count == 1 ? " GPU" : " GPUs", ", numbered from 0");
  int major = 0;
  Check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device),
        "asking for the compute capability");
  Require(major >= kOldestMajorCapability, "cannot use ", ctx, ": its compute capability is ",
          major, ".x, and Shoal needs ", kOldestMajorCapability, ".0 or later");
}

void SetDevice(int device) { Check(cudaSetDevice(device), "selecting a GPU"); }

void EnablePeerAccess(int device, int peer) {
  static std::mutex mutex;
  static auto* const asked = new std::set<std::pair<int, int>>;
  const std::lock_guard lock(mutex);
  if (device == peer || !asked->emplace(device, peer).second) return;
  int possible = 0;
  Check(cudaDeviceCanAccessPeer(&possible, device, peer), "asking for peer access");
  if (possible == 0) return;
  SetDevice(device);
  const cudaError_t status = cudaDeviceEnablePeerAccess(peer, 0);
  // NCCL may have been first; and past the limit on peers, copies go through the host.
  if (status == cudaErrorPeerAccessAlreadyEnabled || status == cudaErrorTooManyPeers) {
    cudaGetLastError();
  } else {
    Check(status, "enabling peer access");
  }
}

}  // namespace shoal::gpu
