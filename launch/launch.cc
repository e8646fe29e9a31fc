#include "launch/launch.h"

#include <fmt/core.h>

#include "launch/console.h"
#include "launch/failure.h"
#include "launch/local_crew.h"
#include "launch/remote_crew.h"
#include "launch/supervisor.h"
#include "worker/usage_error.h"

namespace shoal::launch {
namespace {

// Runs the job once. Adds the hosts that were lost to the plan.
Verdict Attempt(EventLoop& loop, const LaunchOptions& options, HostChoice& choice, JobPlan& plan,
                const Supervision& supervision) {
  if (choice.kind != HostChoice::Kind::kLocal) {
    const std::unique_ptr<Crew> crew = MakeRemoteCrew(loop, options, choice, plan);
    Verdict verdict = Supervise(loop, *crew, supervision);
    plan.Avoid(crew->ListLostHosts());
    return verdict;
  }
  const std::string loopback = "127.0.0.1";
  const Placement placement = plan.Place({Host{}});
  const Site site{.facts = HostFacts::OfThisHost(), .num_workers = plan.num_workers()};
  const Listener root = Listener::Open(loopback, options.hosts.port);
  LocalCrew crew(loop, plan.MakeTasks(placement, {site}, loopback, root.port), STDIN_FILENO,
                 root.socket.get());
  return Supervise(loop, crew, supervision);
}

int RunToEnd(EventLoop& loop, const LaunchOptions& options, HostChoice& choice, JobPlan& plan) {
  Console console(loop);
  const auto say = [&](const std::string& lines) {
    console.WriteLines(STDERR_FILENO, lines);
    console.Finish();
  };
  std::optional<Clock::time_point> lost_at;
  const auto on_training = [&lost_at]() -> std::string {
    if (!lost_at) return "";
    const std::chrono::duration<double> taken = Clock::now() - *std::exchange(lost_at, {});
    return fmt::format("[launcher] training again {:.2f} s after the failure was seen\n",
                       taken.count());
  };
  while (true) {
    const bool restartable = plan.restarts() < options.max_restarts;
    const size_t lost_hosts = plan.count_lost_hosts();
    Verdict verdict = Attempt(loop, options, choice, plan, {restartable, on_training});
    if (verdict.exit_status == 0) return 0;
    // A restart goes on past the hosts that do not answer.
    const bool goes_on =
        plan.restarts() > 0 && !verdict.started && plan.count_lost_hosts() > lost_hosts;
    const bool curable =
        verdict.fault != Fault::kOwn && !loop.interruption() && !loop.terminating();
    if (!curable || !(restartable || goes_on)) {
      if (curable && options.max_restarts > 0) {
        verdict.cause += StrCat("; --max-restarts ", options.max_restarts, " is used up");
      }
      say(Notice{Notice::Kind::kError, verdict.cause}.Format());
      return verdict.exit_status;
    }
    if (!goes_on) plan.Restart();
    if (!lost_at) lost_at = verdict.time;
    say(StrCat("[launcher] ", Tame(verdict.cause), "; restart ", plan.restarts(), " of ",
               options.max_restarts, "\n"));
  }
}

}  // namespace

int Launch(const LaunchOptions& options) {
  HostChoice choice = HostChoice::Read(options.hosts);
  JobPlan plan(options);
  const bool local = choice.kind == HostChoice::Kind::kLocal;
  if (const std::string& folder = options.sync_dst_dir; !folder.empty()) {
    RequireUsage(!local, "--sync-dst-dir is for other hosts; leave it out, or give -H HOSTFILE");
    RequireUsage(folder.starts_with('/'), "--sync-dst-dir is '", folder,
                 "'; expected a path that begins with /");
  }
  return RunGuarded("the launcher", [&](const Controls& controls) {
    EventLoop loop(controls);
    return RunToEnd(loop, options, choice, plan);
  });
}

}  // namespace shoal::launch
