#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kvstore/row_desk.h"

namespace shoal {

class Seat;
class Session;

// Gets the replies in the order of the requests, or else an error. It may run on any thread.
using RowReplies = std::function<void(std::vector<protocol::Payload>, std::exception_ptr)>;

// Takes a worker's requests to wherever the tables are.
class RowCarrier {
 public:
  virtual ~RowCarrier() = default;

  virtual int num_servers() const = 0;
  // Of InitTables, SetOptimizer or AdjustOptimizer. Blocks, and no request is under way.
  virtual void Call(const protocol::Call& call) = 0;
  // Thread-safe. There is at least one request.
  virtual void Send(std::vector<protocol::RowRequest> requests, RowReplies done) = 0;

  virtual void Close() {}
  virtual void Abort(const std::string& /*reason*/) {}
};

// Keeps the tables in this process.
std::shared_ptr<RowCarrier> MakeLocalCarrier();
// Over the store's own session, which tells the servers of the optimizer and ends the job.
std::shared_ptr<RowCarrier> MakeSharedCarrier(std::shared_ptr<Session> session, int num_servers);
// Over a session of its own, for a store that uses no scheduler. Blocks until it has joined.
std::shared_ptr<RowCarrier> MakeSeparateCarrier(std::unique_ptr<Seat> seat);

}  // namespace shoal
