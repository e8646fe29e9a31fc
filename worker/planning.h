#pragma once

#include "kvstore/mesh.h"
#include "worker/split_plan.h"
#include "worker/split_task.h"

namespace shoal {

// Every worker calls it, and it blocks. The workers measure themselves, and the scheduler chooses
// the places that the task leaves open. Worker 0 logs the plan and saves it if `save_path` is not
// empty; the others get only its layout. Throws if the workers differ or the model does not fit.
SplitPlan PlanSplit(const SplitTask& task, Mesh& mesh, const std::string& save_path);

}  // namespace shoal
