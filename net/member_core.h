#pragma once

#include <optional>
#include <string>

#include "net/core.h"

namespace shoal::protocol {

// What workers and servers share: joining, heartbeats, and ending with the job's first cause.
class MemberCore : public Core {
 public:
  // `endpoint` is where this process listens.
  MemberCore(const JobConfig& job, Endpoint endpoint);

  void OnMessage(Time now, Peer from, Message message) final;
  void OnTimer(Time now) final;
  void OnError(Time now, const std::string& reason) final;
  Termination ShareTermination(Termination own) final;
  std::vector<Vitals> ShareVitals(const Vitals& own) override;

  // Set once every process has joined.
  const std::optional<Welcome>& welcome() const { return welcome_; }
  // "worker 1".
  std::string name() const;

 protected:
  // None of these is called after a failure.
  virtual void OnWelcomed() {}
  virtual void OnDecision(Decision decision) = 0;
  virtual void OnWaiting() = 0;
  virtual void OnBatch(Time now, Peer from, Batch batch) = 0;
  virtual void CheckDeadlines(Time now) = 0;

  // The latest call that a worker is known to have entered.
  const std::optional<Waiting>& waiting() const { return waiting_; }

  // Stops work, and waits for the scheduler to say which failure was the first.
  void FailJob(Report report);

 private:
  void OnControl(Time now, Message message);
  void OnWelcome(Welcome welcome);
  void SeekScheduler(Time now);

  Endpoint endpoint_;
  std::optional<Pulse> scheduler_;  // Set once it has answered.
  std::optional<Welcome> welcome_;
  std::optional<Waiting> waiting_;
  std::optional<Report> report_;
  int64_t progress_ = 0;
  std::vector<Vitals> own_vitals_;  // One, or none.
  std::vector<Vitals> heard_vitals_;
  Termination termination_ = Termination::kImmediate;
};

}  // namespace shoal::protocol
