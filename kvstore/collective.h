#pragma once

#include <memory>
#include <vector>

#include <shoal/engine/ndarray.h>

#include "kvstore/peers.h"

namespace shoal {

// Allreduce over the devices of all workers. Every worker makes the same calls in the same order,
// from one thread.
class Collective {
 public:
  virtual ~Collective() = default;

  // Smaller sums are joined up to this size.
  virtual int64_t bucket_bytes() const = 0;
  // May block for the other workers. QueueSum then takes arrays on these devices, in this order.
  virtual void UseDevices(const std::vector<Context>& devices) = 0;
  // Queues tasks that leave the same bits in each array: the sum of all of them. The tasks run in
  // the order of the calls, whichever arrays are ready first.
  virtual void QueueSum(const std::vector<NDArray>& arrays) = 0;
};

// `peers` is from JoinForMpi.
std::unique_ptr<Collective> MakeMpiCollective(const std::shared_ptr<Peers>& peers);
std::unique_ptr<Collective> MakeNcclCollective(const std::shared_ptr<Peers>& peers);

}  // namespace shoal
