// Trains two towers on two devices, which run at the same time: two GPUs if there are, and
// otherwise two CPU contexts. The task is to tell whether two numbers have the same sign.

#include <iostream>
#include <random>

#include <shoal/graph/executor.h>

namespace {

using shoal::Context;
using shoal::Executor;
using shoal::NDArray;
using shoal::Symbol;

constexpr int kRows = 256;

Symbol Tower(const Symbol& data, const std::string& group) {
  const Symbol dense = Symbol::Apply("FullyConnected", group + "_fc", {data},
                                     {{"num_hidden", "16"}, {"ctx_group", group}});
  // Without a tag, an operator runs where its first input is.
  return Symbol::Apply("Activation", group + "_relu", {dense}, {{"act_type", "relu"}});
}

Executor BindNetwork() {
  const Symbol data = Symbol::Variable("data");
  Symbol net = Symbol::Apply("Concat", "towers", {Tower(data, "left"), Tower(data, "right")});
  net = Symbol::Apply("FullyConnected", "scores", {net},
                      {{"num_hidden", "2"}, {"ctx_group", "left"}});
  net = Symbol::Apply("SoftmaxOutput", "softmax", {net}, {{"normalization", "batch"}});

  const auto device = shoal::GpuCount() >= 2 ? Context::Gpu : Context::Cpu;
  return Executor::SimpleBind(
      net, {.shapes = {{"data", {kRows, 2}}, {"softmax_label", {kRows}}}},
      {.ctx = device(0), .group_to_ctx = {{"left", device(0)}, {"right", device(1)}}});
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

// Returns the accuracy on the last batch.
double Train(Executor& executor) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  const auto fill = [&](const std::string& name) {
    std::vector<float> values(executor.arg_dict().at(name).size());
    for (float& value : values) value = uniform(random);
    executor.arg_dict().at(name).CopyFrom(values);
    return values;
  };
  for (const auto& [name, gradient] : executor.grad_dict()) fill(name);

  std::vector<float> labels(kRows);
  for (int step = 0; step < 400; ++step) {
    const std::vector<float> data = fill("data");
    for (int row = 0; row < kRows; ++row)
      labels[row] = data[2 * row] * data[2 * row + 1] > 0 ? 1 : 0;
    executor.arg_dict().at("softmax_label").CopyFrom(labels);
    executor.Forward(/*is_train=*/true);
    executor.Backward();
    Descend(executor, 0.5F);
  }

  const std::vector<float> probabilities = executor.outputs()[0].ToVector();
  double right = 0;
  for (int row = 0; row < kRows; ++row) {
    if ((probabilities[2 * row + 1] > 0.5F) == (labels[row] == 1)) ++right;
  }
  return right / kRows;
}

}  // namespace

int main() try {
  Executor executor = BindNetwork();
  std::cout << executor.DebugStr();
  const double accuracy = Train(executor);
  std::cout << "accuracy " << accuracy << '\n';
  return accuracy > 0.9 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
