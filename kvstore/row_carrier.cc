#include "kvstore/row_carrier.h"

#include <deque>
#include <mutex>
#include <utility>

#include "engine/cpu_threads.h"
#include "kvstore/seat.h"
#include "kvstore/session.h"
#include "server/table_host.h"

namespace shoal {
namespace {

using protocol::CallKind;
using protocol::Payload;
using protocol::RowRequest;

class LocalCarrier final : public RowCarrier {
 public:
  int num_servers() const override { return 1; }

  void Call(const protocol::Call& call) override {
    const std::lock_guard lock(mutex_);
    for (const protocol::TableSpec& spec : call.tables) {
      hosts_.emplace_back(spec, optimizer_, 1, protocol::Tuning());
      next_rounds_.push_back(0);
    }
    if (call.kind == CallKind::kInitTables) return;
    optimizer_ = Optimizer::Create({call.optimizer, call.settings});
    for (protocol::TableHost& host : hosts_) {
      host.table().UseOptimizer(optimizer_, call.kind == CallKind::kSetOptimizer);
    }
  }

  void Send(std::vector<RowRequest> requests, RowReplies done) override {
    const ScopedCpuThreads one_thread(1);  // Blocks of rows are small.
    std::vector<Payload> replies;
    std::unique_lock lock(mutex_);
    try {
      for (size_t i = 0; i < requests.size() && !error_; ++i) replies.push_back(Serve(requests[i]));
    } catch (const std::exception&) {
      error_ = std::current_exception();
    }
    const std::exception_ptr error = error_;
    lock.unlock();
    done(std::move(replies), error);
  }

 private:
  // A worker that is alone never waits, so each request has its reply at once.
  Payload Serve(const RowRequest& request) {
    protocol::Item item{
        .op = request.op, .round = next_rounds_[request.table]++, .payload = request.payload};
    return hosts_[request.table].OnRequest({}, 0, 0, std::move(item)).at(0).request.payload;
  }

  std::mutex mutex_;
  std::shared_ptr<const Optimizer> optimizer_;
  std::deque<protocol::TableHost> hosts_;
  std::vector<int64_t> next_rounds_;
  std::exception_ptr error_;  // It lasts, as a server's would.
};

class SharedCarrier final : public RowCarrier {
 public:
  SharedCarrier(std::shared_ptr<Session> session, int num_servers)
      : session_(std::move(session)), num_servers_(num_servers) {}

  int num_servers() const override { return num_servers_; }
  void Call(const protocol::Call& call) override {
    if (call.kind == CallKind::kInitTables) session_->Call(call);
  }
  void Send(std::vector<RowRequest> requests, RowReplies done) override {
    session_->Start(std::move(requests), std::move(done));
  }

 private:
  std::shared_ptr<Session> session_;
  int num_servers_;
};

class SeparateCarrier final : public RowCarrier {
 public:
  explicit SeparateCarrier(std::unique_ptr<Seat> seat)
      : seat_(std::move(seat)), session_(seat_->job()) {}

  int num_servers() const override { return seat_->job().num_servers; }
  void Call(const protocol::Call& call) override { session_.Call(call); }
  void Send(std::vector<RowRequest> requests, RowReplies done) override {
    session_.Start(std::move(requests), std::move(done));
  }

  void Close() override {
    session_.Close();
    seat_->Leave();
  }
  void Abort(const std::string& reason) override { session_.Abort(reason); }

 private:
  std::unique_ptr<Seat> seat_;
  Session session_;
};

}  // namespace

std::shared_ptr<RowCarrier> MakeLocalCarrier() { return std::make_shared<LocalCarrier>(); }

std::shared_ptr<RowCarrier> MakeSharedCarrier(std::shared_ptr<Session> session, int num_servers) {
  return std::make_shared<SharedCarrier>(std::move(session), num_servers);
}

std::shared_ptr<RowCarrier> MakeSeparateCarrier(std::unique_ptr<Seat> seat) {
  return std::make_shared<SeparateCarrier>(std::move(seat));
}

}  // namespace shoal
