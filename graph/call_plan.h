#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <shoal/engine/ndarray.h>
#include <shoal/ops/operator_property.h>

namespace shoal {

// All that decides the kernel of a direct call. The arrays count for their shapes and types.
struct CallSignature {
  const std::string& type;
  const Attributes& settings;
  const std::vector<NDArray>& inputs;
  const std::vector<NDArray>& given_outputs;
  std::vector<bool> needs_gradient;  // By input, or empty.
  Context ctx;
  Engine& engine;
};

struct CallKernel {
  std::unique_ptr<Operator> op;
  // Keeps the calls of an asynchronous kernel apart. The lane does that for the others.
  Var turn;
};

// An operator with its operands inferred, shared by the calls of one signature. Thread-safe.
class CallPlan {
 public:
  static constexpr size_t kMostCached = 1024;

  // From the cache, which drops the plan that was used longest ago.
  static std::shared_ptr<const CallPlan> For(const CallSignature& signature);
  explicit CallPlan(const CallSignature& signature);

  // Made at the first use, so a call that is only recorded needs none.
  std::shared_ptr<CallKernel> Kernel() const;
  NDArray Allocate(const TensorSpec& spec) const;
  int arguments() const { return static_cast<int>(setup.inputs.size()); }

  std::string type;
  Attributes settings;
  Context ctx;
  Engine& engine;
  std::unique_ptr<const OperatorProperty> property;
  std::vector<std::string> input_names;  // The arguments, and then the auxiliary states.
  std::vector<std::string> output_names;
  int visible_outputs = 0;
  OperatorSetup setup;
  BackwardDependency backward_needs;
  bool differentiated = false;  // Some argument needs its gradient.
  bool is_random = false;

 private:
  void CheckCounts(const CallSignature& signature) const;
  void InferOperands(const CallSignature& signature);
  std::shared_ptr<CallKernel> MakeKernel() const;

  mutable std::mutex mutex_;
  mutable std::shared_ptr<CallKernel> kernel_;
};

}  // namespace shoal
