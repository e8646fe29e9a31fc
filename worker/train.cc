#include "worker/train.h"

#include <glog/logging.h>

#include <algorithm>
#include <limits>

#include "engine/storage.h"
#include "kvstore/backends.h"
#include "kvstore/origin.h"
#include "kvstore/store_types.h"
#include "worker/checkpoints.h"
#include "worker/click_replica.h"
#include "worker/planning.h"
#include "worker/trainer.h"
#include "worker/training_log.h"
#include "worker/weights.h"

namespace shoal {
namespace {

std::unique_ptr<Engine> MakeEngine(int cpus) {
  return Engine::Create({.cpu_threads = std::max(1, CpuThreadsOfRank() / cpus)});
}

GroupOptions GroupOf(const TrainOptions& options, bool is_only_worker) {
  GroupOptions group{.contexts = ContextsOf(options.devices, options.cpus),
                     .bind = BindOptionsOf(options.devices),
                     .micro_batches = options.micro_batches};
  group.bind.recompute = options.recompute;
  if (group.bind.ctx.is_gpu()) {
    // A lone GPU has no traffic to overlap, so each pass is one graph.
    const bool alone = is_only_worker && group.contexts.size() == 1;
    group.bind.bucket_bytes = alone ? std::numeric_limits<int64_t>::max() : kGpuBucketBytes / 2;
  }
  return group;
}

// Worker 0's files, which fail now if they would fail later.
class Outputs {
 public:
  Outputs(const TrainOptions& options, int rank, Observers observers)
      : observers_(std::move(observers)) {
    if (rank != 0) return;
    RequireWritableOutputs(options);
    if (options.logdir.empty()) return;
    log_ = std::make_unique<TrainingLog>(options.logdir, options.disp_batches);
    observers_.push_back(log_.get());
  }

  const Observers& observers() const { return observers_; }

 private:
  std::unique_ptr<TrainingLog> log_;
  Observers observers_;
};

Report Finish(const TrainOptions& options, Report report, const std::vector<Context>& devices,
              KVStore& store) {
  for (const Context device : devices) {
    if (!device.is_gpu()) continue;
    report.peak_gpu_memory_bytes =
        std::max(report.peak_gpu_memory_bytes, GetPoolStats(device).peak_bytes);
  }
  if (store.rank() == 0 && !options.report.empty()) WriteReport(options.report, report);
  store.Close();
  return report;
}

Report TrainWhole(const TrainOptions& options, const Problem& problem, const Observers& observers) {
  const std::unique_ptr<Engine> engine = MakeEngine(options.cpus);
  // It goes before the engine does, and so fails the tasks that still wait for a peer.
  const std::unique_ptr<StoreBase> store = MakeStore(options.kv_store, StoreOptionsOf(options));
  LOG_IF(WARNING, store->num_workers() == 1 && Origin::FromEnvironment().num_workers > 1)
      << "with --kv-store " << options.kv_store << " each worker trains a model of its own";
  const Outputs outputs(options, store->rank(), observers);
  store->Watch(options.watch.WithEnvironment());

  GroupOptions group = GroupOf(options, store->num_workers() == 1);
  Resumption resumption(options, problem, Party::Of(*store));
  const Team team{*store, resumption, 1, PlaceNear(Context::Cpu(), group.contexts.front())};
  group.rows = team.ShardingOf(*problem.data.train).WorkerPart(0).size();
  const auto replica =
      problem.clicks ? MakeClickReplica(options, problem, *problem.clicks, group, *engine, *store)
                     : MakeWholeReplica(problem.model, group, options.top_k, *engine);
  return Finish(options,
                Trainer(options, problem, *engine, team, *replica).Run(outputs.observers()),
                group.contexts, *store);
}

Report TrainSplit(const TrainOptions& options, const Problem& problem, const Observers& observers) {
  PlaceWishes wishes = PlaceWishes::Of(options.split);
  const std::unique_ptr<Engine> engine = MakeEngine(std::max(options.cpus, wishes.CountCpus()));
  Mesh mesh(CanonicalStoreType(options.kv_store) == "nccl");
  const Outputs outputs(options, mesh.rank(), observers);

  const GroupOptions group = GroupOf(options, /*is_only_worker=*/false);
  const auto sum = [&mesh](const std::vector<double>& own) { return mesh.Call({.numbers = own}); };
  Resumption resumption(options, problem, {mesh.rank(), mesh.num_workers(), sum});
  resumption.RecallLayout(wishes);
  const Sharding steps{problem.data.train->size(), resumption.global_batch_size()};
  const SplitTask task{
      .model = problem.model,
      .wishes = wishes,
      .global_rows = steps.GlobalBatch(0).size(),
      .micro_batches = options.micro_batches,
      .optimizer = OptimizerOf(options, RunLengthOf(options, steps.steps_per_epoch()), 1),
      .devices = group.contexts,
      .bind = group.bind,
      .engine = *engine};
  const SplitPlan plan = PlanSplit(task, mesh, options.split.save_plan);
  if (options.split.dry_run) {
    mesh.Close();
    return {};
  }
  resumption.KeepLayout(plan.layout);

  std::vector<Context> devices;
  for (const auto& [name, place] : plan.layout.PlacesAround(mesh.rank())) {
    if (place.rank == mesh.rank() && place.ctx.is_gpu()) devices.push_back(place.ctx);
  }
  const std::unique_ptr<StoreBase> store = MakeStageStore(mesh, plan.layout.replica_size);
  store->Watch(options.watch.WithEnvironment());
  const Team team{*store, resumption, plan.layout.replica_size,
                  devices.empty() ? Context::Cpu() : Context::Pinned(devices[0].id)};
  const auto replica =
      MakeSplitReplica(problem.model, group, options.top_k, *engine, plan.layout, mesh);
  Report report = Trainer(options, problem, *engine, team, *replica).Run(outputs.observers());
  report.predicted_step_seconds = plan.step_seconds;
  return Finish(options, report, devices, *store);
}

}  // namespace

Report Train(const TrainOptions& options, const Observers& observers) {
  CheckTrainOptions(options);
  RequireGpus(options.devices);
  const Problem problem = OpenProblem(options);
  if (!options.params.empty()) RequireWeightsToFit(problem.model, options.params);
  return (options.split.given() ? TrainSplit : TrainWhole)(options, problem, observers);
}

}  // namespace shoal
