#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <shoal/engine/error.h>
#include <shoal/graph/imperative.h>

#include "engine/copies.h"
#include "graph/call_plan.h"
#include "graph/naming.h"

namespace shoal {

// Where a call's random numbers come from; see RandomStream.
struct RandomDraw {
  uint64_t seed = 0;
  uint32_t step = 0;
  uint32_t node = 0;
};

// Sets that of the next random call. Later ones count on from it.
void SetNextDraw(const RandomDraw& draw);

// What the user asked for.
struct CallRequest {
  const std::string& type;
  const std::vector<NDArray>& inputs;
  const Attributes& settings;
  const CallOptions& options;
  bool single_output = false;
};

// A direct call, but for its arrays. It gives the same results whenever it runs.
struct Call {
  std::shared_ptr<const CallPlan> plan;
  std::string name;
  bool is_train = false;
  RandomDraw draw;

  std::string Label() const;
};

// Checks the request, and fixes the mode and the random numbers. Touches no array's memory.
Call PrepareCall(const CallRequest& request, std::vector<bool> needs_gradient = {});

// The inputs, on the call's context.
std::vector<NDArray> FetchInputs(const Call& call, std::vector<NDArray> inputs);

// Queues Forward on fetched inputs, and returns all outputs, hidden ones too.
std::vector<NDArray> RunForward(const Call& call, const std::shared_ptr<CallKernel>& kernel,
                                const std::vector<NDArray>& inputs,
                                const std::vector<NDArray>& given_outputs = {});
// A whole call that nothing records. Returns the visible outputs.
std::vector<NDArray> RunPlainCall(const CallRequest& request);

// A view of `array` that starts `offset` elements into it.
NDArray WindowOf(const NDArray& array, int64_t offset, const Shape& shape);

}  // namespace shoal
