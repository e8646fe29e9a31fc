#include "launch/serve.h"

#include <set>

#include "net/drive.h"
#include "net/log.h"
#include "net/notice.h"
#include "scheduler/scheduler.h"
#include "scheduler/scheduler_core.h"
#include "server/server.h"
#include "worker/usage_error.h"

namespace shoal::launch {
namespace {

using protocol::Peer;
using protocol::Time;

// The scheduler, but it tells the supervisor of each worker before it answers that worker. Only so
// can the supervisor tell a worker that has finished from one that the others wait for in vain.
class AnnouncingScheduler final : public protocol::Core {
 public:
  explicit AnnouncingScheduler(const JobConfig& job) : Core(job), core_(job, {}) {}

  void OnMessage(Time now, Peer from, protocol::Message message) override {
    const auto* join = std::get_if<protocol::Join>(&message);
    if (join != nullptr && join->role == Role::kWorker && join->rank &&
        announced_.insert(*join->rank).second) {
      Notice{Notice::Kind::kJoined, StrCat(*join->rank)}.Print();
    }
    core_.OnMessage(now, from, std::move(message));
  }
  void OnTimer(Time now) override { core_.OnTimer(now); }
  void OnUnreachable(Time now, Peer peer) override { core_.OnUnreachable(now, peer); }
  void OnError(Time now, const std::string& reason) override { core_.OnError(now, reason); }
  protocol::Termination ShareTermination(protocol::Termination own) override {
    return core_.ShareTermination(own);
  }
  std::vector<protocol::Vitals> ShareVitals(const protocol::Vitals& own) override {
    return core_.ShareVitals(own);
  }

  protocol::Effects TakeEffects() override {
    if (const auto& ending = core_.ending()) End(*ending);
    return core_.TakeEffects();
  }

 private:
  protocol::SchedulerCore core_;
  std::set<int> announced_;
};

}  // namespace

void Serve(const ServeOptions& options) {
  const std::optional<Role> role = JobConfig::RoleFromEnvironment();
  RequireUsage(role && role != Role::kWorker, "DMLC_ROLE is ", role ? "worker" : "not set",
               "; 'shoal serve' needs scheduler or server, as 'shoal launch' sets it");
  const JobConfig job = JobConfig::FromEnvironment();
  SetLogTag(StrCat(job.role));
  if (job.role == Role::kServer) return RunServer(job);
  if (!options.announce_joins) return RunScheduler(job);
  protocol::Transport transport(job);
  AnnouncingScheduler scheduler(job);
  protocol::Drive(scheduler, transport);
}

}  // namespace shoal::launch
