// Measures the executor against its targets, and exits with 1 if it misses one.
//
//   bind_speed [resnet50] [scaling] [cycles] [recompute]

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <map>
#include <optional>
#include <random>

#include <shoal/engine/error.h>
#include <shoal/graph/executor.h>

#include "engine/text.h"
#include "worker/networks.h"

namespace shoal {
namespace {

constexpr int64_t kResnetBatch = 16;

template <class Action>
double Seconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

bool Report(const std::string& what, double value, double most) {
  std::cout << what << ": " << value << " (at most " << most << ")"
            << (value <= most ? "\n" : " MISSED\n");
  return value <= most;
}

// Until the arrays have been zeroed too.
double BindSeconds(const Symbol& symbol, const BindInputs& inputs) {
  std::optional<Executor> executor;
  return Seconds([&] {
    executor = Executor::SimpleBind(symbol, inputs);
    executor->engine().WaitForAll();
  });
}

Symbol Resnet50() { return FindNetwork("resnet50").build({3, 224, 224}, 1000); }

BindInputs ResnetInputs() {
  return {.shapes = {{"data", {kResnetBatch, 3, 224, 224}}, {"softmax_label", {kResnetBatch}}}};
}

bool BindResnet50() {
  const Symbol symbol = Resnet50();
  std::cout << "seconds to bind resnet50, cold: " << BindSeconds(symbol, ResnetInputs()) << '\n';
  std::vector<double> warm(9);
  for (double& seconds : warm) seconds = BindSeconds(symbol, ResnetInputs());
  return Report("seconds to bind resnet50, warm", Median(warm), 0.5);
}

// Four operators and six variables to a block.
Symbol ResidualChain(int blocks) {
  Symbol net = Symbol::Variable("data");
  for (int block = 0; block < blocks; ++block) {
    Symbol branch =
        Symbol::Apply("FullyConnected", StrCat("fc", block), {net}, {{"num_hidden", "8"}});
    branch = Symbol::Apply("BatchNorm", StrCat("norm", block), {branch});
    branch = Symbol::Apply("Activation", StrCat("tanh", block), {branch}, {{"act_type", "tanh"}});
    net = Symbol::Apply("elemwise_add", StrCat("add", block), {net, branch});
  }
  return Symbol::Apply("SoftmaxOutput", "softmax", {net});
}

BindInputs ChainInputs(int64_t rows) {
  return {.shapes = {{"data", {rows, 8}}, {"softmax_label", {rows}}}};
}

bool BindTenTimesTheNodes() {
  bool met = true;
  for (const int blocks : {10, 100, 1000}) {
    const Symbol small = ResidualChain(blocks);
    const Symbol large = ResidualChain(10 * blocks);
    std::vector<double> small_seconds;
    std::vector<double> large_seconds;
    for (int round = 0; round < (blocks < 1000 ? 15 : 5); ++round) {
      small_seconds.push_back(BindSeconds(small, ChainInputs(4)));
      large_seconds.push_back(BindSeconds(large, ChainInputs(4)));
    }
    met &= Report(StrCat("binding ", 100 * blocks, " nodes (", Median(large_seconds), " s) over ",
                         10 * blocks, " nodes (", Median(small_seconds), " s)"),
                  Median(large_seconds) / Median(small_seconds), 12);
  }
  return met;
}

int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

bool CycleWithFlatMemory() {
  const Symbol symbol = ResidualChain(1);
  const auto cycle = [&](int count) {
    for (int i = 0; i < count; ++i) {
      std::optional donor = Executor::SimpleBind(symbol, ChainInputs(32));
      Executor reshaped = donor->Reshape(ChainInputs(1 + i % 64).shapes, {.allow_up_sizing = true});
      donor.reset();
      reshaped.Forward(true);
      reshaped.Backward();
      reshaped.engine().WaitForAll();
    }
    return ResidentBytes();
  };
  const int64_t warm = cycle(1000);
  const int64_t last = cycle(100000);
  std::cout << "resident after 1,000 cycles: " << FormatBytes(warm) << '\n';
  return Report("MiB more after another 100,000", static_cast<double>(last - warm) / (1 << 20), 1);
}

bool Recompute() {
  const Symbol symbol = Resnet50();
  Executor kept = Executor::SimpleBind(symbol, ResnetInputs());
  Executor repeated = Executor::SimpleBind(symbol, ResnetInputs(), {.recompute = true});
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.05F);
  for (const auto& [name, array] : kept.arg_dict()) {
    if (name == "softmax_label") continue;
    std::vector<float> values(array.size());
    for (float& value : values) value = name.ends_with("gamma") ? 1 : normal(random);
    array.CopyFrom(values);
    repeated.arg_dict().at(name).CopyFrom(values);
  }
  const auto step_seconds = [](Executor& executor) {
    return Seconds([&] {
      executor.Forward(true);
      executor.Backward();
      executor.engine().WaitForAll();
    });
  };
  std::vector<double> kept_seconds(9);
  std::vector<double> ratios(kept_seconds.size());
  for (size_t round = 0; round < ratios.size(); ++round) {
    kept_seconds[round] = step_seconds(kept);
    ratios[round] = step_seconds(repeated) / kept_seconds[round];
  }
  for (const auto& [name, gradient] : kept.grad_dict()) {
    Require(gradient.ToVector() == repeated.grad_dict().at(name).ToVector(),
            "recomputation changed the gradient of ", name);
  }
  std::cout << "resnet50 at batch " << kResnetBatch << ": " << Median(kept_seconds)
            << " s a step and " << FormatBytes(kept.planned_bytes())
            << " of arena; with recomputation " << FormatBytes(repeated.planned_bytes()) << '\n';
  const bool is_small = Report(
      "arena with recomputation over without",
      static_cast<double>(repeated.planned_bytes()) / static_cast<double>(kept.planned_bytes()),
      0.5);
  return Report("time with recomputation over without", Median(ratios), 1.35) && is_small;
}

int Run(std::vector<std::string> names) {
  const std::map<std::string, bool (*)()> measures = {{"resnet50", BindResnet50},
                                                      {"scaling", BindTenTimesTheNodes},
                                                      {"cycles", CycleWithFlatMemory},
                                                      {"recompute", Recompute}};
  const std::vector<std::string> all = {"cycles", "resnet50", "scaling", "recompute"};
  if (names.empty()) names = all;
  bool met = true;
  for (const std::string& name : names) {
    Require(measures.contains(name), "there is no measure '", name, "'; ", SuggestName(name, all));
    met &= measures.at(name)();
  }
  return met ? 0 : 1;
}

}  // namespace
}  // namespace shoal

int main(int argc, char** argv) try {
  return shoal::Run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
