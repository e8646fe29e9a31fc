#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include <shoal/engine/ndarray.h>

#include "kvstore/client_core.h"
#include "kvstore/row_carrier.h"
#include "net/transport.h"

namespace shoal {

// Views an array on the host, and keeps its memory.
protocol::Payload PayloadOf(const NDArray& array);

// A worker's place in a job: a ClientCore, and the thread that drives it. Once the job has failed,
// everything pending and everything later fails with the first cause.
class Session {
 public:
  struct Transfer {
    protocol::Request request;
    std::vector<NDArray> outputs;  // In host memory. The session's thread writes them.
    double scale = 1;              // Multiplies floats on their way there, which saves a pass.
  };

  // Blocks until every process has joined.
  explicit Session(const JobConfig& job);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  // Needs Close or Abort first.
  ~Session();

  int rank() const { return rank_; }

  // Thread-safe, and never blocks. Calls `done` when all the transfers have finished. There is at
  // least one, and no other transfer of their keys is under way.
  void Start(std::vector<Transfer> transfers, Completion done);

  // Likewise, for tables.
  void Start(std::vector<protocol::RowRequest> requests, RowReplies done);
  // Likewise, for a meshed worker: sends the array, or receives into it. It is on the host.
  void Start(protocol::ParcelId id, NDArray array, Completion done);
  // Thread-safe, and never blocks. Fails the job, unless it is over.
  void Fail(const std::string& reason);

  // Thread-safe. The second blocks until the scheduler has ended the job, and throws the cause.
  void ThrowIfEnded();
  [[noreturn]] void FailStalled(const std::string& complaint);

  // These are for one thread, and block. Call and Close need all transfers to have finished.
  std::vector<double> Call(protocol::Call call);
  void Close();
  // Runs `visit` on the session's thread, so it must be brief.
  void Visit(const std::function<void(protocol::ClientCore&)>& visit);
  // Fail, and then waits for the end.
  void Abort(const std::string& reason);

 private:
  struct Group {
    std::vector<Transfer> transfers;
    Completion done;
    size_t unfinished = 0;
  };

  struct Active {
    std::shared_ptr<Group> group;
    const Transfer* transfer = nullptr;
  };

  struct Parcel {
    NDArray array;
    Completion done;
  };
  using Parcels = std::map<protocol::ParcelId, Parcel>;

  struct RowErrand {
    std::vector<protocol::RowRequest> requests;
    RowReplies done;
  };

  // What other threads have asked for since the last turn.
  struct Inbox {
    std::vector<std::shared_ptr<Group>> groups;
    Parcels parcels;
    std::vector<RowErrand> rows;
    std::optional<protocol::Call> call;
    std::function<void(protocol::ClientCore&)> visit;
    std::optional<std::string> abort_reason;
    std::optional<std::string> stall_complaint;
  };

  void Run();
  void OnTurn(protocol::Time now);
  void Connect();
  void Deliver(const protocol::Delivery& delivery);
  void StartParcel(protocol::Time now, protocol::ParcelId id, const NDArray& array);
  template <class Change>
  std::exception_ptr Post(Change change);
  // Returns with the lock held. An interruption fails the job, as a call cannot be taken back.
  template <class Ready>
  std::unique_lock<std::mutex> AwaitOrEnd(Ready ready);

  // Only the session's thread uses these, apart from Wake.
  std::optional<protocol::Transport> transport_;
  protocol::ClientCore core_;
  std::unordered_map<int64_t, Active> active_;  // By key.
  Parcels parcels_;
  std::map<int64_t, RowErrand> rows_;  // By ticket.
  int64_t next_ticket_ = 0;
  bool connected_ = false;
  std::set<int> connected_workers_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Inbox inbox_;
  int rank_ = -1;
  std::optional<std::vector<double>> call_result_;
  std::exception_ptr ended_;  // Why no more work is taken.
  bool ended_well_ = false;
  bool visited_ = false;

  std::thread thread_;
};

}  // namespace shoal
