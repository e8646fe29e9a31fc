#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <span>
#include <vector>

#include <shoal/engine/dtype.h>
#include <shoal/engine/engine.h>
#include <shoal/engine/shape.h>
#include <shoal/ops/request.h>

namespace shoal {

// How a value is stored. `shape` is always the declared one, such as (N, C, H, W).
struct TensorSpec {
  Shape shape;
  DType dtype = DType::kFloat32;
  // Memory is ordered (N, C / channel_block, H, W, channel_block): 1 is the declared layout, and
  // C is channels-last. Only built-in operators see another block than 1.
  int64_t channel_block = 1;

  int64_t size_bytes() const { return shape.size() * SizeOf(dtype); }
  friend bool operator==(const TensorSpec&, const TensorSpec&) = default;
};

std::ostream& operator<<(std::ostream& out, const TensorSpec& spec);

// An operand of a kernel, in its device's memory. Null if the operator declared no need for it.
struct Tensor {
  void* memory = nullptr;
  const TensorSpec* spec = nullptr;
  OpRequest request = OpRequest::kNull;  // For results.

  template <class T = float>
  T* data() const {
    return static_cast<T*>(memory);
  }
  int64_t size() const { return spec->shape.size(); }
  bool wanted() const { return request != OpRequest::kNull; }
};

// What changes from one step to the next. Kernels read it from their device's memory.
struct StepState {
  uint64_t seed = 0;
  uint64_t step = 0;
  uint64_t first_sample = 0;
};

struct OpContext {
  RunContext run;
  bool is_train = false;  // In Backward, as it was in Forward.
  // For Resource::kTempSpace.
  std::byte* workspace = nullptr;
  // For Resource::kRandom. `node` tells the operators of a graph apart.
  const StepState* step = nullptr;
  uint32_t node = 0;
  // For ExecType::kAsync: the kernel keeps a copy, and calls it when its results are there.
  const Completion* done = nullptr;
};

// Outputs are always overwritten.
struct ForwardArgs {
  std::span<const Tensor> inputs;
  std::span<const Tensor> outputs;
  std::span<const Tensor> aux_states;
};

struct BackwardArgs {
  std::span<const Tensor> output_grads;
  std::span<const Tensor> inputs;
  std::span<const Tensor> outputs;
  std::span<const Tensor> input_grads;
  std::span<const Tensor> aux_states;
};

// What a kernel is made for.
struct OperatorSetup {
  Context ctx;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<TensorSpec> aux_states;
  std::vector<bool> needs_gradient;  // By input.
  bool deterministic = false;        // The kernel must give the same bits in every run.
};

// The kernels of one node, for fixed shapes on one device. They run one at a time on the engine's
// threads, and neither allocate nor wait: on a GPU they enqueue on `context.run.stream`. An
// exception fails the pass.
class Operator {
 public:
  virtual ~Operator() = default;

  virtual void Forward(const OpContext& context, const ForwardArgs& args) = 0;
  virtual void Backward(const OpContext& context, const BackwardArgs& args) = 0;

  virtual int64_t ForwardWorkspaceBytes() const { return 0; }
  virtual int64_t BackwardWorkspaceBytes() const { return 0; }
  // Whether Backward honours OpRequest::kAdd for this input. If not, the caller does the adding.
  virtual bool AddsGradient(int /*input*/) const { return false; }
  // Whether what a call enqueues on a GPU depends on nothing but its arguments, so that it can be
  // recorded once and replayed.
  virtual bool CanReplay() const { return false; }
};

}  // namespace shoal
