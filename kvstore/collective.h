#pragma once

#include <memory>
#include <string>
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

class StoreBase;

using CollectiveFactory = std::unique_ptr<Collective> (*)(const std::shared_ptr<Peers>&);

// A back end over the collective that `make` returns. If that throws, the job is aborted.
std::unique_ptr<StoreBase> MakeAllreduceStore(const std::string& type, std::shared_ptr<Peers> peers,
                                              CollectiveFactory make);

}  // namespace shoal
