#pragma once

#include <shoal/graph/executor.h>

#include "graph/plan.h"

namespace shoal {

// Checks the arrays against the symbol, runs every pass, and plans. Throws for any misuse. A
// `stepwise` plan keeps the symbol's nodes, in their order, and has a segment for each step.
Plan Compile(const Symbol& symbol, const BindArrays& arrays, const BindOptions& options,
             Engine& engine, bool stepwise = false);

// The planned_bytes of what SimpleBind would make on the CPU, without allocating its arrays.
int64_t PlanArenaBytes(const Symbol& symbol, const BindInputs& inputs);

}  // namespace shoal
