#include <shoal/engine/error.h>

#include "kvstore/gpu_link.h"

namespace shoal {
namespace {

[[noreturn]] void Refuse() { Fail("NCCL needs a build of Shoal with CUDA support"); }

}  // namespace

NDArray GpuLink::MakeName(Engine& /*engine*/) { Refuse(); }

NDArray GpuLink::MakeRoomForName(Engine& /*engine*/) { Refuse(); }

// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::shared_ptr<GpuLink> GpuLink::Create(std::shared_ptr<Peers> /*peers*/, Context /*gpu*/,
                                         int /*end*/) {
  Refuse();
}

}  // namespace shoal
