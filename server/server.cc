#include "server/server.h"

#include <shoal/engine/error.h>

#include "engine/cpu_threads.h"
#include "net/drive.h"
#include "net/log.h"
#include "server/server_core.h"

namespace shoal {

void RunServer(const JobConfig& job, const std::stop_token& stop) {
  // Chunks are small, and idle OpenMP threads would spin on the workers' cores.
  const ScopedCpuThreads one_thread(1);
  protocol::Transport transport(job);
  protocol::ServerCore core(job, {}, transport.data_endpoint());
  bool tagged = false;
  protocol::Drive(core, transport, [&](protocol::Time /*now*/) {
    if (core.welcome() && !std::exchange(tagged, true)) SetLogTag(core.name());
    Require(!stop.stop_requested(), "the worker beside it has left the job");
  });
}

}  // namespace shoal
