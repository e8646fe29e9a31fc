// A training loop that survives the death of any of its job's processes:
//
//   shoal launch -n 2 -s 1 --max-restarts 3 -- example_resumable snapshots weights.params
//
// It learns whether two numbers have the same sign. Without arguments it keeps no files.

#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <random>

#include <shoal/data/params.h>
#include <shoal/engine/error.h>
#include <shoal/graph/executor.h>
#include <shoal/kvstore/kvstore.h>
#include <shoal/worker/initialize.h>
#include <shoal/worker/snapshots.h>

namespace {

using shoal::Executor;
using shoal::KVStore;
using shoal::Symbol;

constexpr int kGlobalRows = 128;
constexpr int64_t kSteps = 2000;

// Where a worker's part of the batch begins. A job that has lost workers keeps the whole batch.
int FirstRow(const KVStore& store, int rank) { return kGlobalRows * rank / store.num_workers(); }

Executor BindNetwork(int rows) {
  Symbol net = Symbol::Variable("data");
  net = Symbol::Apply("FullyConnected", "hidden", {net}, {{"num_hidden", "32"}});
  net = Symbol::Apply("BatchNorm", "norm", {net});
  net = Symbol::Apply("Activation", "relu", {net}, {{"act_type", "relu"}});
  net = Symbol::Apply("Dropout", "dropout", {net}, {{"p", "0.1"}});
  net = Symbol::Apply("FullyConnected", "scores", {net}, {{"num_hidden", "2"}});
  net = Symbol::Apply("SoftmaxOutput", "softmax", {net});
  return Executor::SimpleBind(net, {.shapes = {{"data", {rows, 2}}, {"softmax_label", {rows}}}});
}

// Samples and dropout follow from the step, so a resumed run draws what the first would have.
void Feed(Executor& executor, int64_t step, int first_row, int rows) {
  std::mt19937_64 random(step);
  std::normal_distribution<float> normal;
  std::vector<float> data;
  std::vector<float> labels;
  for (int row = 0; row < first_row + rows; ++row) {
    const float x = normal(random);
    const float y = normal(random);
    if (row < first_row) continue;
    data.insert(data.end(), {x, y});
    labels.push_back(x * y > 0 ? 1 : 0);
  }
  executor.arg_dict().at("data").CopyFrom(data);
  executor.arg_dict().at("softmax_label").CopyFrom(labels);
  executor.SetRandomPosition(
      {.step = static_cast<uint64_t>(step), .first_sample = static_cast<uint64_t>(first_row)});
}

void Train(const std::string& folder, const std::string& output) {
  const std::unique_ptr<KVStore> store = KVStore::Create("auto");
  const int first_row = FirstRow(*store, store->rank());
  const int rows = FirstRow(*store, store->rank() + 1) - first_row;
  Executor executor = BindNetwork(rows);
  std::vector<shoal::KeyInit> keys;
  std::vector<shoal::KeyArrays> weights;
  std::vector<shoal::NamedArray> saved;
  for (const auto& [name, gradient] : executor.grad_dict()) {
    const shoal::NDArray& weight = executor.arg_dict().at(name);
    shoal::Initialize(name, weight);
    keys.push_back({name, weight});
    weights.push_back({name, {gradient}, {weight}});
    saved.push_back({"arg:" + name, weight});
  }
  shoal::WorkerArrays statistics;
  for (const auto& [name, state] : executor.aux_dict()) {
    shoal::Initialize(name, state);
    statistics[name] = {state};
    saved.push_back({"aux:" + name, state});
  }
  store->Init(keys);
  store->SetOptimizer(
      {.name = "adam",
       .settings = {{"lr", "0.01"}, {"rescale_grad", shoal::StrCat(1.0 / kGlobalRows)}}});

  shoal::Snapshots snapshots(*store, statistics, {.folder = folder, .every_steps = 200});
  store->Pull(weights);
  while (snapshots.step() < kSteps) {
    if (snapshots.step() == kSteps / 4) store->AdjustOptimizer({{"lr", "0.001"}});
    Feed(executor, snapshots.step(), first_row, rows);
    executor.Forward(/*is_train=*/true);
    executor.Backward();
    store->PushPull(weights);
    snapshots.FinishStep();
  }
  snapshots.Close();
  if (store->rank() == 0) shoal::SaveParams(output, saved);
  store->Close();
}

}  // namespace

int main(int argc, char** argv) {
  const std::filesystem::path scratch =
      std::filesystem::temp_directory_path() / shoal::StrCat("resumable-", getpid());
  try {
    argc == 3 ? Train(argv[1], argv[2]) : Train(scratch, scratch / "weights.params");
    std::filesystem::remove_all(scratch);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
