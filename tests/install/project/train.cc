// Fits y = 3 x on the workers of a job, and catches one of the library's errors.

#include <iomanip>
#include <iostream>

#include <shoal/engine/error.h>
#include <shoal/graph/executor.h>
#include <shoal/kvstore/kvstore.h>

using shoal::Symbol;

int main() try {
  const Symbol line = Symbol::Apply("FullyConnected", "line", {Symbol::Variable("x")},
                                    {{"num_hidden", "1"}, {"no_bias", "True"}});
  const Symbol loss =
      Symbol::Apply("LinearRegressionOutput", "loss", {line, Symbol::Variable("y")});
  auto executor = shoal::Executor::SimpleBind(loss, {.shapes = {{"x", {1, 1}}, {"y", {1, 1}}}});
  const shoal::NDArray& weight = executor.arg_dict().at("line_weight");

  const auto store = shoal::KVStore::Create("auto");
  store->Init({{"slope", weight}});
  store->SetOptimizer({.name = "sgd", .settings = {{"lr", "0.1"}}});
  const auto x = static_cast<float>(1 + store->rank());
  executor.arg_dict().at("x").CopyFrom<float>({x});
  executor.arg_dict().at("y").CopyFrom<float>({3 * x});
  for (int step = 0; step < 100; ++step) {
    executor.Forward(/*is_train=*/true);
    executor.Backward();
    store->PushPull({{"slope", {executor.grad_dict().at("line_weight")}, {weight}}});
  }
  std::cout << "slope " << std::setprecision(3) << weight.ToVector()[0] << " on "
            << store->num_workers() << " workers\n";
  store->Close();

  Symbol::Apply("Absent", "absent", {});
  return 1;
} catch (const shoal::Error& error) {
  std::cout << "caught " << error.what() << '\n';
}
