// Records a function of arrays without running it, reads a part, and trains it as a Symbol.

#include <iostream>
#include <vector>

#include <shoal/graph/arithmetic.h>
#include <shoal/graph/deferred.h>
#include <shoal/graph/executor.h>

namespace {

using shoal::Invoke;
using shoal::NDArray;
using shoal::Shape;
namespace deferred = shoal::deferred;

NDArray Input(const char* name, const Shape& shape, const std::vector<float>& values) {
  NDArray array(shape);
  array.CopyFrom(values);
  deferred::SetVariable(array, name);
  return array;
}

// Returns the probability that the trained model gives to the first sample's label.
float RecordAndTrain() {
  const NDArray data = Input("data", {4, 2}, {0, 255, 255, 0, 50, 200, 200, 50});
  const NDArray label = Input("label", {4}, {0, 1, 0, 1});
  const NDArray weight = Input("weight", {2, 2}, {0, 0, 0, 0});

  shoal::Symbol symbol;
  {
    const deferred::Scope scope;
    const NDArray scaled = data / 255 - 0.5;
    const NDArray scores = Invoke("FullyConnected", {scaled, weight},
                                  {{"num_hidden", "2"}, {"no_bias", "true"}}, {.name = "dense"});
    const NDArray output = Invoke("SoftmaxOutput", {scores, label});
    std::cout << "the output has shape " << output.shape() << '\n';
    // This runs the two calls that lead to `scaled`, and no other.
    std::cout << "scaled starts with " << scaled.ToVector()[0] << '\n';
    std::cout << std::boolalpha << "scores are computed: " << deferred::IsComputed(scores) << '\n';
    symbol = deferred::GetSymbol({output});
  }
  // The calls that did not run went with their results, so `weight` can be written again.

  const NDArray gradient(weight.shape());
  shoal::Executor executor(symbol,
                           {.arguments = {{"data", data}, {"label", label}, {"weight", weight}},
                            .gradients = {{"weight", gradient}}});
  for (int step = 0; step < 100; ++step) {
    executor.Forward(/*is_train=*/true);
    executor.Backward();
    weight -= 0.5 * gradient;
  }
  executor.Forward(/*is_train=*/false);
  return executor.outputs()[0].ToVector()[0];
}

}  // namespace

int main() {
  try {
    const float probability = RecordAndTrain();
    std::cout << "the first label has probability " << probability << '\n';
    return probability > 0.95 ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
