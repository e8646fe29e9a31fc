#include "scheduler/scheduler.h"

#include <shoal/engine/error.h>

#include "net/drive.h"
#include "scheduler/scheduler_core.h"

namespace shoal {

void RunScheduler(const JobConfig& job, const std::stop_token& stop) {
  protocol::Transport transport(job);
  protocol::SchedulerCore core(job, {});
  protocol::Drive(core, transport, [&stop](protocol::Time /*now*/) {
    Require(!stop.stop_requested(), "the worker beside it has left the job");
  });
}

}  // namespace shoal
