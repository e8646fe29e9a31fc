#pragma once

#include <memory>

#include <shoal/engine/ndarray.h>

#include "kvstore/peers.h"

namespace shoal {

// Joins a GPU of this worker's to one of another's, by NCCL.
class GpuLink {
 public:
  // An array on the host that names a new link. One end makes it, and both need its bytes.
  static NDArray MakeName(Engine& engine);
  static NDArray MakeRoomForName(Engine& engine);
  // `end` is 0 or 1. Does not block.
  static std::shared_ptr<GpuLink> Create(std::shared_ptr<Peers> peers, Context gpu, int end);

  virtual ~GpuLink() = default;

  // For tasks on the host that name the arrays. They block for the other end.
  virtual void Join(const NDArray& name) = 0;
  virtual void Transfer(const NDArray& array, bool outgoing) = 0;
};

}  // namespace shoal
