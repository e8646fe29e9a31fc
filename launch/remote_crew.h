#pragma once

#include <memory>

#include "launch/crew.h"
#include "launch/job_plan.h"
#include "launch/launcher.h"

namespace shoal::launch {

// Runs a job's tasks through an agent on each host. The arguments must outlive it.
// A batch job's hosts are noted in `choice`, as they cannot be listed again once one is lost.
std::unique_ptr<Crew> MakeRemoteCrew(EventLoop& loop, const LaunchOptions& options,
                                     HostChoice& choice, const JobPlan& plan);

}  // namespace shoal::launch
