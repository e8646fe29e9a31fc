#include "ops/cpu_kernel.h"
#include "ops/update_denormals.h"
#include "ops/update_operator.h"

namespace shoal {
namespace {

template <class Rule>
void UpdateAll(int64_t size, const UpdateElement<Rule>& update) {
  ParallelRanges(size, 1, [update](int64_t begin, int64_t end) {
    [[maybe_unused]] const ScopedFlushDenormals flush;
#pragma GCC ivdep
    for (int64_t i = begin; i < end; ++i) update(i);
  });
}

class UpdateCpu final : public Operator {
 public:
  UpdateCpu(const UpdateParams& params, const OperatorSetup& setup) : params_(params) {
    RequireFloat32(setup);
  }

  void Forward(const OpContext& /*context*/, const ForwardArgs& args) override {
    std::visit(
        [&](const auto& rule) {
          UpdateAll(args.outputs[0].size(), UpdateElement(rule, params_.rates, args));
        },
        params_.rule);
  }

  void Backward(const OpContext& /*context*/, const BackwardArgs& /*args*/) override {
    FailUpdateGradient();
  }

 private:
  UpdateParams params_;
};

}  // namespace

void RegisterUpdateCpu(Registry& registry) {
  registry.AddKernel<UpdateParams, UpdateCpu>(DeviceType::kCpu);
}

}  // namespace shoal
