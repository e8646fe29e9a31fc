#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include <shoal/ops/optimizer_spec.h>

#include "graph/partition.h"
#include "worker/model.h"
#include "worker/split_flags.h"

namespace shoal {

// A model to place, and what is to be done with it. All workers have the same, but for `devices`.
struct SplitTask {
  OpRequest request() const {
    if (!optimizer) return OpRequest::kNull;
    return micro_batches > 1 ? OpRequest::kAdd : OpRequest::kWrite;
  }
  // Of a step's batch, in a replica with `workers` of the job's `num_workers`.
  int64_t ReplicaRows(int workers, int num_workers) const {
    const int64_t replicas = num_workers / workers;
    return (global_rows + replicas - 1) / replicas;
  }
  // Of the largest micro-batch there.
  int64_t RowsOf(int workers, int num_workers) const {
    return std::max<int64_t>(
        1, (ReplicaRows(workers, num_workers) + micro_batches - 1) / micro_batches);
  }

  const Model& model;
  PlaceWishes wishes;
  int64_t global_rows = 1;
  int micro_batches = 1;
  std::optional<OptimizerSpec> optimizer;  // Empty to predict.
  std::vector<Context> devices;            // This worker's, for `auto`.
  BindOptions bind;
  Engine& engine;
};

// The task's graph with each group as its own owner, so that its pieces are the planner's parts.
struct GroupedModel {
  explicit GroupedModel(const SplitTask& task) : GroupedModel(task, Graph(task.model.symbol())) {}

  Grouping groups;
  Partition partition;

 private:
  GroupedModel(const SplitTask& task, const Graph& graph)
      : groups(graph),
        partition(graph, groups, CountTo(groups.names.size()),
                  {.shapes = task.model.InputShapes(task.RowsOf(1, 1)),
                   .request = task.request(),
                   .frozen = task.model.tuning().frozen_weights}) {}

  static std::vector<int> CountTo(size_t count) {
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }
};

}  // namespace shoal
