#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <shoal/ops/operator.h>

#include "graph/graph.h"

namespace shoal {

// What binding compiles: a fixed list of kernel calls on numbered buffers. It holds offsets and no
// addresses, so the arena may be shared, and may move between passes.
struct Plan {
  static constexpr int kNone = -1;

  struct Buffer {
    // Every home but the arena is an array of the executor.
    // An edge is one end of a transfer, which so holds up neither device's arena.
    enum class Home { kArena, kArgument, kAuxState, kGradient, kOutput, kEdge, kLossScale };

    bool is_pooled() const { return home == Home::kOutput || home == Home::kEdge; }

    std::string name;  // For a gradient array, its argument's.
    TensorSpec spec;
    Context ctx;
    Home home = Home::kArena;
    int64_t offset = 0;  // In its device's arena.
    int slot = kNone;    // In `pooled`.
  };

  struct Operand {
    int buffer = kNone;
    OpRequest request = OpRequest::kNull;  // Not kNull if it is written.
  };

  // An operand that a monitor sees: an input before its step, a result after it.
  struct Tap {
    std::string name;
    int buffer = kNone;
    bool is_input = false;
  };

  struct Step {
    // A transfer has no kernel: it copies its one input to its one output, on another device.
    enum class Kind { kKernel, kAsyncKernel, kTransfer };

    std::string name;
    std::string type;
    Kind kind = Kind::kKernel;
    Context ctx;  // A transfer's is its target's.
    std::shared_ptr<Operator> kernel;
    bool calls_backward = false;
    uint32_t node = 0;
    int position = Graph::kAfterAllNodes;
    bool is_repeatable = false;  // Running it again gives the same results, and changes nothing.
    bool runs_last = false;      // It may overwrite an argument.

    std::vector<Operand> inputs;
    std::vector<Operand> outputs;
    std::vector<Operand> aux_states;
    std::vector<Operand> output_grads;
    std::vector<Operand> input_grads;
    int workspace = kNone;
    // Buffers that may share memory, as (operand, result).
    std::vector<std::pair<int, int>> inplace;
    std::vector<Tap> taps;  // Only in a stepwise plan.

    // Calls visit(operand) for each one that has a buffer, and for the workspace.
    template <class Visit>
    void ForEachOperand(const Visit& visit) const {
      for (const auto* list : {&inputs, &output_grads, &aux_states, &outputs, &input_grads}) {
        for (const Operand& operand : *list) {
          if (operand.buffer != kNone) visit(operand);
        }
      }
      if (workspace != kNone) visit(Operand{workspace, OpRequest::kWrite});
    }
  };

  // The steps [begin, end), all on one device, which go to the engine as one task. A transfer or
  // an asynchronous kernel is alone in its segment.
  struct Segment {
    int begin = 0;
    int end = 0;
    // Buffers outside the arena. One that is updated is in both.
    std::vector<int> reads;
    std::vector<int> writes;
    bool starts_arena = false;  // It needs nothing that is in its device's arena.
  };

  struct Arena {
    int64_t bytes = 0;
    int peak_step = 0;  // The last that made it grow.
  };

  int64_t arena_bytes() const;

  std::vector<Buffer> buffers;
  std::vector<Step> steps;  // Forward's, and then Backward's.
  int forward_steps = 0;
  std::vector<int> outputs;
  // By output; kNone where it needs none. They are copied into the arena before Backward.
  std::vector<int> head_gradients;
  // The buffers that come from the pool at Forward: the outputs, and then the edges.
  std::vector<int> pooled;
  int node_count = 0;
  bool uses_step_state = false;

  std::map<Context, Arena> arenas;  // One for each device that has a step.
  std::vector<Segment> forward_segments;
  std::vector<Segment> backward_segments;
};

struct StepOptions {
  std::map<std::string, OpRequest> requests;  // By argument.
  bool deterministic = false;
  // For a monitor: steps have taps, and no kernel adds its gradient to another's.
  bool stepwise = false;
};

// Makes the kernels, and lists the steps of both passes.
Plan PlanSteps(const Graph& graph, const StepOptions& options);

// Reorders each pass so that a device does first what others wait for, and last what waits for
// them.
void OrderSteps(Plan& plan);

// Makes Backward repeat steps of Forward instead of keeping their results; see
// BindOptions::recompute.
void PlanRecomputation(Plan& plan);

// Sets the offsets and the sizes of the arenas. Buffers share memory when their lives do not
// overlap, or when a step allows it.
void PlanMemory(Plan& plan);

// Sets the segments; see BindOptions::bucket_bytes. With `stepwise` each has one step.
void PlanSegments(Plan& plan, int64_t bucket_bytes, bool stepwise);

std::string DescribePlan(const Plan& plan);

}  // namespace shoal
