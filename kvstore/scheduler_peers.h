#pragma once

#include <memory>
#include <utility>

#include "kvstore/peers.h"
#include "kvstore/seat.h"
#include "kvstore/session.h"

namespace shoal {

// Workers that meet, agree and fail at a scheduler.
class SchedulerPeers final : public Peers {
 public:
  explicit SchedulerPeers(std::unique_ptr<Seat> seat, bool meshed = false)
      : Peers(seat->job()), seat_(std::move(seat)), session_(WithMesh(job(), meshed)) {
    SetPlace(session_.rank(), job().num_workers);
  }

  Session& session() { return session_; }

  std::vector<double> Call(protocol::Call call) override { return session_.Call(std::move(call)); }
  void Close() override {
    session_.Close();
    seat_->Leave();
  }
  void Abort(const std::string& reason) override { session_.Abort(reason); }
  void ThrowIfFailed() override { session_.ThrowIfEnded(); }
  [[noreturn]] void FailStalled(const std::string& complaint) override {
    session_.FailStalled(complaint);
  }

 private:
  static JobConfig WithMesh(JobConfig job, bool meshed) {
    job.meshed = meshed;
    return job;
  }

  std::unique_ptr<Seat> seat_;
  Session session_;
};

}  // namespace shoal
