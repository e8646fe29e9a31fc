#pragma once

#include <mpi.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "kvstore/peers.h"

namespace shoal {

// Throws unless `status` is success. `action` completes "MPI failed while ...".
void CheckMpi(int status, const char* action);

// The ranks of MPI_COMM_WORLD as a job's workers. It starts MPI unless the program has.
class MpiWorld final : public Peers {
 public:
  MpiWorld();
  ~MpiWorld() override;

  std::vector<double> Call(protocol::Call call) override;
  void Close() override;
  void Abort(const std::string& reason) override;
  void ThrowIfFailed() override;
  [[noreturn]] void FailStalled(const std::string& complaint) override;

  // Blocks until `memory` holds its sum over the workers. One thread at a time.
  void Sum(const std::shared_ptr<void>& memory, int count, MPI_Datatype type);

  // These block too. Gather's parts are all of one size, and only rank 0 gets them. Scatter hands
  // out rank 0's bytes, with zeros where they end.
  std::string Broadcast(const std::string& what, int root, std::string bytes);
  std::string Gather(const std::string& what, const std::string& part);
  std::string Scatter(const std::string& what, std::string parts, int part_bytes);

 private:
  // Starts a collective on `memory`, and waits for it.
  template <class Start>
  void Run(const std::string& what, const std::shared_ptr<void>& memory, const Start& start);
  protocol::Call ShareCall(const std::string& what, int root, const protocol::Call& own);
  std::vector<int> CallRoll();
  void ShareVitals() override;
  bool HasSentVitals();  // Needs MPI's lock.

  // Apart, so that a worker that makes another call than the rest waits, and is not misread.
  MPI_Comm calls_ = MPI_COMM_NULL;
  MPI_Comm sums_ = MPI_COMM_NULL;
  MPI_Comm roll_ = MPI_COMM_NULL;
  MPI_Comm vitals_ = MPI_COMM_NULL;
  // Each rank has at most one message of vitals on its way to rank 0.
  std::shared_ptr<protocol::Vitals> sent_vitals_ = std::make_shared<protocol::Vitals>();
  MPI_Request vitals_request_ = MPI_REQUEST_NULL;
  Clock::time_point vitals_due_;
  // Rank 0 listens far more often than ranks send, so that it hears each within one exchange.
  std::atomic<Clock::time_point> next_vitals_turn_ = Clock::time_point();
  std::mutex failure_mutex_;
  std::string failure_;
};

}  // namespace shoal
