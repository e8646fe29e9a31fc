// One worker of table_speed.py, with a table of 16 floats under AdaGrad. A step pushes one batch's
// gradients and pulls the next batch's rows.
//
// It first touches every row, and then prints the seconds of a step:
//   table_rounds FOLDER/   for the rows and batches that peer_table.py has written there
//   table_rounds ROWS      for each batch size on stdin, with ids that are drawn evenly

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include <shoal/data/npy.h>
#include <shoal/engine/error.h>
#include <shoal/kvstore/kvstore.h>

#include "engine/indices.h"
#include "net/log.h"

namespace shoal {
namespace {

constexpr int64_t kWidth = 16;
constexpr int64_t kFillIds = 1 << 18;
constexpr size_t kSteps = 100;
constexpr size_t kUntimedSteps = 10;

KeyRows RowsFor(const std::vector<int64_t>& ids) {
  const NDArray rows({std::ssize(ids), kWidth});
  rows.CopyFrom(std::vector<float>(rows.size(), 1));
  return {"table", HostVector(ids, Engine::Default()), rows};
}

// The mean.
double TimeSteps(KVStore& store, const std::vector<std::vector<int64_t>>& batches) {
  int64_t most = 0;
  std::vector<NDArray> ids;
  for (const std::vector<int64_t>& batch : batches) {
    most = std::max(most, ids.emplace_back(HostVector(batch, Engine::Default())).size());
  }
  const NDArray gradients = RowsFor(std::vector<int64_t>(most)).rows;
  const NDArray pulled(gradients.shape());
  auto start = std::chrono::steady_clock::now();
  for (size_t step = 0; step < ids.size(); ++step) {
    if (step == kUntimedSteps) start = std::chrono::steady_clock::now();
    const NDArray& next = ids[(step + 1) % ids.size()];
    store.PushPullRows({{"table", ids[step], gradients.Slice(0, ids[step].size())}},
                       {{"table", next, pulled.Slice(0, next.size())}});
    pulled.WaitToRead();
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  // Filling has lowered each by the rate.
  Require(std::ranges::max(pulled.Slice(0, ids[0].size()).ToVector()) < -0.012F,
          "a row has had no update");
  return time.count() / static_cast<double>(ids.size() - kUntimedSteps);
}

// Worker 0 touches id_at(0), id_at(1) and so on.
void Fill(KVStore& store, int64_t rows, const std::function<int64_t(int64_t)>& id_at) {
  for (int64_t first = 0; first < rows; first += kFillIds) {
    std::vector<int64_t> ids(store.rank() == 0 ? std::min(kFillIds, rows - first) : 0);
    for (int64_t i = 0; i < std::ssize(ids); ++i) ids[i] = id_at(first + i);
    const KeyRows push = RowsFor(ids);
    store.PushRows({push});
    push.rows.WaitToWrite();
  }
}

// ids.npy has (workers, steps, ids), with -1 for no id.
void RunGivenBatches(KVStore& store, const std::string& folder) {
  const std::vector<int64_t> order = LoadNpy(folder + "order.npy").ToVector<int64_t>();
  Fill(store, std::ssize(order), [&order](int64_t place) { return order[place]; });
  const NDArray own = LoadNpy(folder + "ids.npy").Slice(store.rank(), store.rank() + 1);
  const NDArray steps = own.Reshape({own.shape()[1], own.shape()[2]});
  std::vector<std::vector<int64_t>> batches;
  for (int64_t step = 0; step < steps.shape()[0]; ++step) {
    std::erase(batches.emplace_back(steps.Slice(step, step + 1).ToVector<int64_t>()), -1);
  }
  std::cout << TimeSteps(store, batches) << '\n';
}

void RunEvenBatches(KVStore& store, int64_t rows) {
  Fill(store, rows, std::identity());
  std::cout << store.CountRows("table") << '\n' << std::flush;
  std::mt19937_64 random(1);
  for (size_t size = 0; std::cin >> size;) {
    std::vector<std::vector<int64_t>> batches(kSteps, std::vector<int64_t>(size));
    for (std::vector<int64_t>& batch : batches) {
      for (int64_t& id : batch) id = static_cast<int64_t>(random() % rows);
    }
    std::cout << TimeSteps(store, batches) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace shoal

int main(int argc, char** argv) try {
  shoal::InitLogging("");
  shoal::Require(argc == 2, "usage: table_rounds FOLDER/|ROWS");
  const std::string argument = argv[1];
  const std::unique_ptr<shoal::KVStore> store = shoal::KVStore::Create("dist_sync");
  store->InitTables({{.key = "table", .width = shoal::kWidth, .init_scale = 0.001F}});
  store->SetOptimizer({"adagrad", {{"lr", "0.01"}}});
  if (argument.ends_with('/')) {
    shoal::RunGivenBatches(*store, argument);
  } else {
    shoal::RunEvenBatches(*store, std::stoll(argument));
  }
  store->Close();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
