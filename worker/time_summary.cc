#include "worker/time_summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <shoal/engine/error.h>

#include "kvstore/origin.h"
#include "kvstore/store_types.h"
#include "net/address.h"
#include "net/variables.h"
#include "worker/recipe.h"

namespace shoal {
namespace {

using Cause = Diagnosis::Cause;

std::string Percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

bool IsOnOneHost() {
  if (const auto root = ReadVariable("DMLC_PS_ROOT_URI")) return protocol::IsLoopback(*root);
  const Origin origin = Origin::FromEnvironment();
  return origin.starter.empty() || origin.on_one_host();
}

std::string Blame(const Diagnosis& found) {
  switch (found.cause) {
    case Cause::kInput:
      return found.holds_up_others ? StrCat("the input of worker ", found.slowest) : "the input";
    case Cause::kNetwork:
      return "the network";
    case Cause::kWorker:
      return StrCat("worker ", found.slowest, ", which is slower than the rest");
    case Cause::kOther:
      return "other work than computing";
    case Cause::kCompute:
      break;
  }
  return "compute";
}

std::string AdviseOnInput(const TrainOptions& options) {
  if (DataKindOf(options) == DataKind::kImages)
    return "more --data-nthreads, or smaller images from 'shoal pack --resize'";
  if (options.data_train.empty()) return "more workers, which each read a share";
  return "a --data-train on a faster disk, or more workers, which each read a share";
}

std::string AdviseOnNetwork(const TrainOptions& options, const std::string& store) {
  if (options.split.given()) return "more --micro-batches, which keep all stages busy";
  if (IsOnOneHost() || !UsesServers(store) || DataKindOf(options) == DataKind::kClicks) {
    return "a larger --batch-size, so that gradients are exchanged less often";
  }
  if (options.compression.empty()) return "--compression bf16, which halves the pushes";
  return "a larger --batch-size, or more servers (-s) on other hosts";
}

std::string AdviseOnWorker(const TrainOptions& options, const std::string& store) {
  if (options.split.given() && options.split.group2ctx != "auto") {
    return "--group2ctx auto, which balances the stages";
  }
  if (IsAsynchronous(store) || !UsesServers(store) || options.split.given() ||
      !FindUserOfNorms(options).empty()) {
    return "freeing that worker's cores, or another host for it";
  }
  return "freeing that worker's cores, or --kv-store dist_async, in which the others do not wait";
}

std::string AdviseOnCompute(const TrainOptions& options) {
  if (options.recompute) return "leaving out --recompute, if memory allows";
  if (options.devices.gpus.empty()) return "workers on more hosts (shoal launch -H), or on GPUs";
  return BindOptionsOf(options.devices).compute_type == DType::kFloat32
             ? "--dtype bf16"
             : "more --gpus, or workers on more hosts (shoal launch -H)";
}

std::string Advise(const Diagnosis& found, const TrainOptions& options, const std::string& store) {
  if (found.cause == Cause::kInput) return AdviseOnInput(options);
  if (found.cause == Cause::kOther) return "a larger --batch-size, or less work between the steps";
  if (found.cause == Cause::kNetwork) return AdviseOnNetwork(options, store);
  return found.cause == Cause::kWorker ? AdviseOnWorker(options, store) : AdviseOnCompute(options);
}

}  // namespace

Diagnosis DiagnoseJob(const TimeSpent& own, KVStore& store) {
  const size_t width = own.seconds.size();
  std::vector<double> numbers(width * store.num_workers());
  std::ranges::copy(own.seconds, &numbers[width * store.rank()]);
  numbers = store.SumOverWorkers(numbers);
  std::vector<TimeSpent> workers(store.num_workers());
  for (size_t rank = 0; rank < workers.size(); ++rank) {
    std::copy_n(&numbers[width * rank], width, workers[rank].seconds.begin());
  }
  if (workers.size() == 1 && !UsesServers(store.type())) {  // Its own tables are no network.
    workers[0][Activity::kCompute] += std::exchange(workers[0][Activity::kExchange], 0);
  }
  // An asynchronous worker that is done early waits at the end of the epoch.
  const double longest = std::ranges::max_element(workers, {}, &TimeSpent::total)->total();
  for (TimeSpent& worker : workers) worker[Activity::kExchange] += longest - worker.total();
  return Diagnose(workers);
}

std::vector<std::string> SummarizeTime(const Diagnosis& found, const Throughput& own,
                                       const TrainOptions& options, const KVStore& store) {
  std::string shares =
      StrCat("time: input ", Percent(found.input), ", compute ", Percent(found.compute));
  if (store.num_workers() > 1 || found.network > 0) shares += ", network " + Percent(found.network);
  if (store.num_workers() > 1) shares += ", waiting for a slower worker " + Percent(found.waiting);
  shares += ", other " + Percent(found.other);
  if (found.cause == Cause::kOther && own.snapshot_seconds() > own.time()[Activity::kOther] / 2) {
    return {shares, "limited by snapshots", "try a larger --snapshot-steps or --snapshot-seconds"};
  }
  return {shares, "limited by " + Blame(found), "try " + Advise(found, options, store.type())};
}

}  // namespace shoal
