// Defines the operator Swish, y = x * sigmoid(beta * x), outside the library, and fits a sine with
// it.

#include <cmath>
#include <iostream>
#include <random>

#include <shoal/engine/error.h>
#include <shoal/graph/executor.h>
#include <shoal/ops/operator_property.h>

namespace {

using shoal::Executor;
using shoal::NDArray;
using shoal::Symbol;

class SwishKernel final : public shoal::Operator {
 public:
  explicit SwishKernel(float beta) : beta_(beta) {}

  void Forward(const shoal::OpContext& /*context*/, const shoal::ForwardArgs& args) override {
    const float* x = args.inputs[0].data();
    float* y = args.outputs[0].data();
    for (int64_t i = 0; i < args.outputs[0].size(); ++i) y[i] = x[i] * Gate(x[i]);
  }

  void Backward(const shoal::OpContext& /*context*/, const shoal::BackwardArgs& args) override {
    const float* x = args.inputs[0].data();
    const float* dy = args.output_grads[0].data();
    float* dx = args.input_grads[0].data();
    for (int64_t i = 0; i < args.inputs[0].size(); ++i) {
      const float gate = Gate(x[i]);
      dx[i] = dy[i] * gate * (1 + beta_ * x[i] * (1 - gate));
    }
  }

 private:
  float Gate(float x) const { return 1 / (1 + std::exp(-beta_ * x)); }

  float beta_;
};

class Swish final : public shoal::OperatorProperty {
 public:
  std::string TypeString() const override { return "Swish"; }

  void Init(const shoal::Attributes& settings) override {
    for (const auto& [key, value] : settings) {
      shoal::Require(key == "beta", "unknown setting '", key, "'; the only one is beta");
      beta_ = std::stof(value);
    }
    settings_ = settings;
  }
  shoal::Attributes GetParams() const override { return settings_; }

  bool InferShape(shoal::OperandShapes& shapes) const override {
    shoal::AssignShape("output", shapes.outputs[0], shapes.inputs[0]);
    shoal::AssignShape("data", shapes.inputs[0], shapes.outputs[0]);
    return shapes.inputs[0].known();
  }

  // Backward does not read the output, and may write over the output's gradient.
  shoal::BackwardDependency DeclareBackwardDependency() const override {
    return {.output_grads = {0}, .inputs = {0}};
  }
  std::vector<shoal::InplacePair> BackwardInplaceOption() const override { return {{0, 0}}; }

  std::unique_ptr<shoal::Operator> CreateOperatorEx(
      const shoal::OperatorSetup& setup) const override {
    shoal::Require(!setup.ctx.is_gpu() && setup.inputs[0].dtype == shoal::DType::kFloat32,
                   "it takes float32 on the CPU, not ", setup.inputs[0].dtype, " on ", setup.ctx);
    return std::make_unique<SwishKernel>(beta_);
  }

 private:
  shoal::Attributes settings_;
  float beta_ = 1;
};

constexpr int kPoints = 64;

Executor BindNetwork() {
  Symbol net = Symbol::Variable("x");
  net = Symbol::Apply("FullyConnected", "hidden", {net}, {{"num_hidden", "24"}});
  net = Symbol::Apply("Swish", "swish", {net}, {{"beta", "2"}});
  net = Symbol::Apply("FullyConnected", "y", {net}, {{"num_hidden", "1"}});
  Executor executor = Executor::SimpleBind(net, {.shapes = {{"x", {kPoints, 1}}}});

  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (const auto& [name, gradient] : executor.grad_dict()) {
    std::vector<float> values(gradient.size());
    for (float& value : values) value = uniform(random);
    executor.arg_dict().at(name).CopyFrom(values);
  }
  return executor;
}

void Descend(const Executor& executor, float rate) {
  for (const auto& [name, gradient] : executor.grad_dict()) {
    const NDArray& weight = executor.arg_dict().at(name);
    std::vector<float> values = weight.ToVector();
    const std::vector<float> slopes = gradient.ToVector();
    for (size_t i = 0; i < values.size(); ++i) values[i] -= rate * slopes[i];
    weight.CopyFrom(values);
  }
}

// Returns the mean squared error of the last step.
float Train(Executor& executor) {
  std::vector<float> x(kPoints);
  for (int i = 0; i < kPoints; ++i) x[i] = 6 * static_cast<float>(i) / kPoints - 3;
  executor.arg_dict().at("x").CopyFrom(x);

  const NDArray head({kPoints, 1});
  float loss = 0;
  for (int step = 0; step <= 2000; ++step) {
    executor.Forward(/*is_train=*/true);
    std::vector<float> errors = executor.outputs()[0].ToVector();
    loss = 0;
    for (int i = 0; i < kPoints; ++i) {
      errors[i] -= std::sin(x[i]);
      loss += errors[i] * errors[i] / kPoints;
    }
    head.CopyFrom(errors);
    executor.Backward({head});
    Descend(executor, 0.05F / kPoints);
    if (step % 500 == 0) std::cout << "step " << step << ": squared error " << loss << '\n';
  }
  return loss;
}

}  // namespace

int main() try {
  shoal::OperatorProperty::Register("Swish", [] { return std::make_unique<Swish>(); });
  Executor executor = BindNetwork();
  return Train(executor) < 0.01F ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
