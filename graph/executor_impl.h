#pragma once

#include <list>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <shoal/graph/executor.h>

#include "graph/run_segment.h"
#include "graph/shared_memory.h"

namespace shoal {

// What an executor was bound from. Those that Reshape makes of it share it.
class Recipe {
 public:
  Recipe(Symbol from, BindOptions with);

  // Compiles, unless arrays of these shapes were bound lately.
  std::shared_ptr<Program> ProgramFor(const BindArrays& arrays, Engine& engine);

  const Symbol& symbol() const { return symbol_; }
  const BindOptions& options() const { return options_; }

 private:
  Symbol symbol_;
  BindOptions options_;
  std::list<std::pair<std::vector<Shape>, std::shared_ptr<Program>>> recent_;  // Latest first.
};

class Executor::Impl {
 public:
  Impl(std::shared_ptr<Recipe> from, BindArrays given, std::shared_ptr<SharedMemory> shared);

  // shared_exec's, or else new memory on `engine`.
  static std::shared_ptr<SharedMemory> MemoryFor(const BindOptions& options, Engine& engine);

  void Forward(bool is_train);
  int PartialForward(bool is_train, int step);
  void Backward(const std::vector<NDArray>& head_gradients);

  const std::vector<NDArray>& Outputs();
  void ReleaseOutputs();
  const Plan& plan() const { return whole_.program->plan; }

  const std::shared_ptr<Recipe> recipe;
  const std::shared_ptr<SharedMemory> memory;
  const BindArrays arrays;
  // The flat arrays that Reshape has made some of `arrays` views of.
  BindArrays backing;
  MonitorCallback monitor;
  bool monitor_all = false;

 private:
  // A program with this executor's arrays.
  struct Binding {
    Binding(const Impl& executor, std::shared_ptr<Program> compiled);

    std::shared_ptr<Program> program;
    SharedMemory::Claim claim;
    std::shared_ptr<const std::vector<NDArray>> variables;
    std::vector<NDArray> edges;
  };

  // The last Forward, for as long as Backward or PartialForward may go on from it.
  struct Pass {
    Binding* binding = nullptr;
    uint64_t turn = 0;
    bool is_train = false;
    bool is_released = false;
    int nodes_done = 0;
    size_t segments_done = 0;
  };

  Binding& Stepwise();
  std::vector<NDArray> TakePooled(const Plan& from, std::span<const int> buffers) const;
  Pass BeginPass(Binding& binding, bool is_train);
  void CheckPassIsIntact(const char* call, const Pass& pass) const;
  void CheckHeadGradients(const Plan& from, const std::vector<NDArray>& given) const;
  std::shared_ptr<const BoundPlan> Bind(const Binding& binding) const;
  void Push(const std::shared_ptr<const BoundPlan>& bound, std::span<const Plan::Segment> segments,
            bool is_train) const;
  void ShowTaps(const BoundPlan& bound, const Plan::Step& step, bool inputs) const;

  Binding whole_;
  std::optional<Binding> stepwise_;  // Compiled for the first monitor or PartialForward.
  std::vector<NDArray> outputs_;     // Empty while they are in the pool.
  std::optional<Pass> pass_;
};

}  // namespace shoal
