#include "imperative/square.h"

#include <thread>

#include <shoal/engine/error.h>
#include <shoal/ops/operator_property.h>

namespace shoal::test {
namespace {

class SquareKernel final : public Operator {
 public:
  explicit SquareKernel(const Attributes& settings) : fails_(settings.contains("fail")) {
    ++GetSquareCounts().kernels_made;
    ++GetSquareCounts().kernels_alive;
  }
  SquareKernel(const SquareKernel&) = delete;
  SquareKernel& operator=(const SquareKernel&) = delete;
  ~SquareKernel() override { --GetSquareCounts().kernels_alive; }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    ++GetSquareCounts().forward_runs;
    Start(context, [this, args] {
      const float* x = args.inputs[0].data();
      x_.assign(x, x + args.inputs[0].size());
      for (size_t i = 0; i < x_.size(); ++i) args.outputs[0].data()[i] = x_[i] * x_[i];
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    Start(context, [this, args] {
      const float* dy = args.output_grads[0].data();
      for (size_t i = 0; i < x_.size(); ++i) args.input_grads[0].data()[i] = 2 * x_[i] * dy[i];
    });
  }

 private:
  void Start(const OpContext& context, const std::function<void()>& work) {
    if (context.done == nullptr) {
      Require(!fails_, "told to fail");
      return work();
    }
    if (busy_.exchange(true)) ++GetSquareCounts().overlaps;
    std::thread([this, work, done = *context.done] {
      work();
      busy_ = false;
      done(fails_ ? std::make_exception_ptr(Error("told to fail")) : nullptr);
    }).detach();
  }

  bool fails_;
  std::vector<float> x_;
  std::atomic<bool> busy_ = false;
};

class SquareProperty final : public OperatorProperty {
 public:
  std::string TypeString() const override { return "test_square"; }
  void Init(const Attributes& settings) override { settings_ = settings; }
  Attributes GetParams() const override { return settings_; }
  bool InferShape(OperandShapes& shapes) const override {
    AssignShape("output", shapes.outputs[0], shapes.inputs[0]);
    return shapes.outputs[0].known();
  }
  BackwardDependency DeclareBackwardDependency() const override { return {.output_grads = {0}}; }
  ExecType exec_type() const override {
    return settings_.contains("async") ? ExecType::kAsync : ExecType::kSync;
  }
  std::unique_ptr<Operator> CreateOperator(Context /*ctx*/) const override {
    return std::make_unique<SquareKernel>(settings_);
  }

 private:
  Attributes settings_;
};

}  // namespace

SquareCounts& GetSquareCounts() {
  static SquareCounts counts;
  return counts;
}

NDArray Square(const NDArray& x, const Attributes& settings, const CallOptions& options) {
  [[maybe_unused]] static const bool registered = [] {
    OperatorProperty::Register("test_square", [] { return std::make_unique<SquareProperty>(); });
    return true;
  }();
  return Invoke("test_square", {x}, settings, options);
}

}  // namespace shoal::test
