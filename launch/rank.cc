#include "launch/rank.h"

#include "launch/failure.h"
#include "launch/local_crew.h"
#include "launch/supervisor.h"
#include "net/variables.h"
#include "worker/usage_error.h"

namespace shoal::launch {

int RunRank(const RankOptions& options) {
  const std::optional<int> rank = ReadInteger("OMPI_COMM_WORLD_RANK", 0, kMaxWorkers - 1);
  RequireUsage(rank && !options.command.empty(), "'shoal rank' is for 'shoal launch --mpi-ranks'");
  // A failure of mpirun before this is its own.
  Notice{Notice::Kind::kJoined, StrCat(*rank)}.TellSupervisor();
  return RunGuarded(StrCat("rank ", *rank), [&](const Controls& controls) {
    EventLoop loop(controls);
    LocalCrew crew(loop, {{.rank = *rank, .command = options.command}}, STDIN_FILENO, -1);
    // The pid would mean nothing on the launcher's host.
    const auto on_training = [] { return Notice{Notice::Kind::kSnapshots, "0"}.Format(); };
    const Verdict verdict =
        Supervise(loop, crew, {.restartable = true, .on_training = on_training});
    if (verdict.exit_status == 0) return 0;
    if (verdict.fault == Fault::kLoss) Notice{Notice::Kind::kInterrupted, verdict.cause}.Print();
    const bool follows = verdict.fault == Fault::kPeer || loop.interruption();
    Notice{follows ? Notice::Kind::kStopped : Notice::Kind::kError, verdict.cause}.Print();
    return verdict.exit_status;
  });
}

}  // namespace shoal::launch
