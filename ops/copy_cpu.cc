#include <optional>

#include "ops/copy.h"
#include "ops/cpu_kernel.h"
#include "ops/onednn.h"

namespace shoal {
namespace {

void Copy(const Tensor& source, const Tensor& target) {
  CopyBytes(source.memory, target.memory, target.spec->size_bytes());
}

class CopyCpu final : public Operator {
 public:
  CopyCpu(const CopyParams& /*params*/, const OperatorSetup& /*setup*/) {}

  void Forward(const OpContext& /*context*/, const ForwardArgs& args) override {
    Copy(args.inputs[0], args.outputs[0]);
  }
  void Backward(const OpContext& /*context*/, const BackwardArgs& args) override {
    Copy(args.output_grads[0], args.input_grads[0]);
  }
};

class ConvertCpu final : public Operator {
 public:
  ConvertCpu(const ConvertParams& /*params*/, const OperatorSetup& setup) {
    if (setup.inputs[0] == setup.outputs[0]) return;
    RequireFloat32(setup);
    forward_ = MakeReorder(setup.inputs[0], setup.outputs[0]);
    if (setup.needs_gradient[0]) backward_ = MakeReorder(setup.outputs[0], setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    Run(forward_, args.inputs[0], args.outputs[0], context);
  }
  void Backward(const OpContext& context, const BackwardArgs& args) override {
    Run(backward_, args.output_grads[0], args.input_grads[0], context);
  }

  int64_t ForwardWorkspaceBytes() const override { return workspace_.bytes(); }
  int64_t BackwardWorkspaceBytes() const override { return workspace_.bytes(); }

 private:
  onednn::Call MakeReorder(const TensorSpec& source, const TensorSpec& target) {
    const onednn::Desc from = onednn::DescOf(source);
    const onednn::Desc to = onednn::DescOf(target);
    const dnnl::engine& engine = onednn::CpuEngine();
    return {dnnl::reorder::primitive_desc(engine, from, engine, to, onednn::Attributes()),
            {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to, true}},
            workspace_};
  }

  static void Run(std::optional<onednn::Call>& reorder, const Tensor& source, const Tensor& target,
                  const OpContext& context) {
    if (reorder) {
      reorder->Run({source.memory, target.memory}, context.workspace);
    } else {
      Copy(source, target);
    }
  }

  WorkspaceLayout workspace_;
  std::optional<onednn::Call> forward_;
  std::optional<onednn::Call> backward_;
};

class ClearCpu final : public Operator {
 public:
  ClearCpu(const ClearParams& /*params*/, const OperatorSetup& /*setup*/) {}

  void Forward(const OpContext& /*context*/, const ForwardArgs& args) override {
    ZeroBytes(args.outputs[0].memory, args.outputs[0].spec->size_bytes());
  }
  void Backward(const OpContext& /*context*/, const BackwardArgs& /*args*/) override {}
};

}  // namespace

void RegisterCopyCpu(Registry& registry) {
  registry.AddKernel<CopyParams, CopyCpu>(DeviceType::kCpu);
  registry.AddKernel<ConvertParams, ConvertCpu>(DeviceType::kCpu);
  registry.AddKernel<ClearParams, ClearCpu>(DeviceType::kCpu);
}

}  // namespace shoal
