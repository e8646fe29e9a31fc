#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <shoal/engine/channel.h>

#include "kvstore/transfer_watch.h"
#include "net/messages.h"

namespace shoal {

class GpuLink;
class SchedulerPeers;

// A worker of a job whose workers send arrays to each other. A process on its own is such a job.
class Mesh final : public Channel {
 public:
  // Blocks until every process has joined. With `uses_nccl`, arrays between two GPUs go by NCCL,
  // one at a time; all workers must then queue their transfers in one order.
  explicit Mesh(bool uses_nccl);
  ~Mesh() override;

  int rank() const override;
  int num_workers() const override;
  void Send(const NDArray& array, Place to) override { Queue(array, to, /*outgoing=*/true); }
  void Receive(const NDArray& array, Place from) override { Queue(array, from, false); }
  void Close() override;
  void Abort(const std::string& reason);

  // These block until queued transfers are done and every worker has made the same call. The first
  // returns the scheduler's answer, and the second each worker's numbers, of which all have as
  // many.
  std::vector<double> Call(protocol::Call call);
  std::vector<std::vector<double>> Gather(const std::vector<double>& numbers);

 private:
  void Queue(const NDArray& array, Place other, bool outgoing);
  void QueueParcel(const NDArray& array, int other, bool outgoing);
  void QueueOnGpus(const NDArray& array, Place other, bool outgoing);

  std::shared_ptr<SchedulerPeers> peers_;  // Null for a lone process.
  bool uses_nccl_;
  std::map<std::pair<bool, int>, int64_t> sequences_;  // By direction and rank.
  std::map<std::pair<Context, Place>, std::shared_ptr<GpuLink>> gpu_links_;
  Var gpu_order_;
  TransferWatch watch_;
};

}  // namespace shoal
