#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <shoal/engine/engine.h>
#include <shoal/ops/optimizer_spec.h>

namespace shoal {

// One update of a flat run of float32 weights. The pointers are memory of the context that runs it.
struct WeightUpdate {
  float* weight = nullptr;
  const float* gradient = nullptr;
  // Optimizer::num_states() runs of `size` elements, one after another, zero at first.
  float* states = nullptr;
  int64_t size = 0;
  int64_t step = 1;  // Counts this weight's updates, from 1.
  float lr_mult = 1;
  float wd_mult = 1;
};

// Sums of squares, from which norms come: of gradients, or of weights and of the step for them.
struct Squares {
  double values;
  double step;
};

// An update rule. It holds no state of its own, so any thread may use it. Given the same norms,
// each element's result has the same bits however the weights are cut into runs.
//
// Pointers are memory of `run.ctx`. On a CPU a call returns when done, using the calling thread's
// CpuThreads(). On a GPU it enqueues.
class Optimizer {
 public:
  // A CPU sums squares over pieces of this many elements, and adds the pieces in order. Whoever
  // cuts a tensor at these places and adds the parts in order gets the same bits.
  static constexpr int64_t kPieceElements = int64_t{1} << 18;

  // These two throw for an unknown name, and the first for a bad setting.
  static std::unique_ptr<Optimizer> Create(const OptimizerSpec& spec);
  static std::vector<SettingInfo> ListSettings(const std::string& name);
  static std::vector<std::string> ListNames();

  // How many elements of `scratch` a run of `size` weights needs, if there are norms to take.
  static int64_t ScratchSize(int64_t size);
  // Sums the squares of all the gradients into `total`.
  static void MeasureGradients(const RunContext& run, std::span<const WeightUpdate> updates,
                               Squares* scratch, double* total);

  virtual ~Optimizer() = default;

  virtual int num_states() const = 0;
  // Of a weight's update number `step`, from 1.
  virtual double LearningRate(int64_t step) const = 0;
  // Whether an update needs `gradient_squares`: MeasureGradients' total over the whole push.
  virtual bool needs_global_norm() const = 0;
  // Whether an update needs `scratch`, and the norms of each whole tensor.
  virtual bool needs_tensor_norms() const = 0;

  // Updates whole tensors, or any runs of them if it needs no tensor norms.
  void Update(const RunContext& run, std::span<const WeightUpdate> updates,
              const double* gradient_squares = nullptr, Squares* scratch = nullptr) const {
    BeginUpdate(run, updates, gradient_squares, scratch);
    FinishUpdate(run, updates, scratch);
  }

  // Update in two halves, for tensors that are cut. The first leaves each run's sums at the start
  // of `scratch`, and the second takes, for each run, the sums over its whole tensor.
  virtual void BeginUpdate(const RunContext& run, std::span<const WeightUpdate> updates,
                           const double* gradient_squares, Squares* scratch) const = 0;
  virtual void FinishUpdate(const RunContext& run, std::span<const WeightUpdate> updates,
                            const Squares* tensors) const = 0;
};

}  // namespace shoal
