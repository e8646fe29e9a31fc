#pragma once

#include <stop_token>

#include "net/job.h"

namespace shoal {

// Serves as one of the job's parameter servers, until every worker has left in good order.
// Otherwise it throws: a PeerError if another process failed first. `stop` fails the job.
void RunServer(const JobConfig& job, const std::stop_token& stop = {});

}  // namespace shoal
