// Fits a small network to a curve with direct calls and autograd.

#include <iostream>
#include <vector>

#include <shoal/engine/error.h>
#include <shoal/graph/arithmetic.h>
#include <shoal/graph/autograd.h>
#include <shoal/graph/imperative.h>

namespace {

using shoal::Invoke;
using shoal::NDArray;
using shoal::Shape;
using shoal::StrCat;
namespace autograd = shoal::autograd;

NDArray Normal(const Shape& shape, double scale) {
  return Invoke("_random_normal", {}, {{"shape", StrCat(shape)}, {"scale", StrCat(scale)}});
}

NDArray Dense(const NDArray& data, const NDArray& weight, const NDArray& bias) {
  return Invoke("FullyConnected", {data, weight, bias}, {{"num_hidden", StrCat(bias.size())}});
}

// Returns the last mean squared error.
float Fit() {
  shoal::SeedRandom(1);
  const NDArray x = Normal({128, 1}, 1);
  const NDArray target = Invoke("sin", {2 * x});
  const std::vector<NDArray> weights = {Normal({16, 1}, 1), Normal({16}, 1), Normal({1, 16}, 0.1),
                                        Normal({1}, 0.1)};
  std::vector<NDArray> momenta;
  for (const NDArray& weight : weights) {
    autograd::AttachGradient(weight);
    momenta.push_back(Invoke("_zeros", {}, {{"shape", StrCat(weight.shape())}}));
  }

  NDArray loss;
  for (int step = 0; step < 500; ++step) {
    {
      const auto scope = autograd::Record();
      const NDArray hidden = Invoke("tanh", {Dense(x, weights[0], weights[1])});
      const NDArray error = Dense(hidden, weights[2], weights[3]) - target;
      loss = Invoke("mean", {error * error});
    }
    autograd::Backward({loss});
    for (size_t i = 0; i < weights.size(); ++i) {
      Invoke("sgd_mom_update", {weights[i], autograd::GradientOf(weights[i]), momenta[i]},
             {{"lr", "0.05"}, {"momentum", "0.9"}}, {.outputs = {weights[i]}});
    }
    // Only reading an array waits for the engine.
    if (step % 100 == 0) std::cout << "step " << step << ": loss " << loss.ToVector()[0] << '\n';
  }
  return loss.ToVector()[0];
}

}  // namespace

int main() {
  try {
    const float loss = Fit();
    std::cout << "final loss " << loss << '\n';
    return loss < 0.01 ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
