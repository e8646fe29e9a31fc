#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include <shoal/engine/ndarray.h>

#include "engine/gpu.h"
#include "graph/plan.h"
#include "graph/shared_memory.h"

namespace shoal {

// A plan, with the CUDA graphs that have been recorded of its segments.
struct Program {
  // A graph holds addresses, so there is one for each placement of the segment's memory.
  struct Recording {
    std::vector<const std::byte*> addresses;
    bool is_train = false;
    gpu::Replay replay;
  };

  Program(Plan compiled, bool captures);

  const Plan plan;
  // By the first step of each segment that is replayed, latest used first. Only the segment's own
  // tasks touch its list.
  std::map<int, std::list<Recording>> recordings;
};

// A program with the memory of one pass. Pending tasks share it, so it is never changed.
struct BoundPlan {
  const Plan& plan() const { return program->plan; }
  // Of a buffer outside the arena.
  const NDArray& ArrayOf(int buffer) const;
  // Of any buffer; bytes, if it is in the arena.
  NDArray ViewOf(int buffer) const;

  std::shared_ptr<Program> program;
  // By buffer; null for those that are pooled or in the arena.
  std::shared_ptr<const std::vector<NDArray>> variables;
  std::vector<NDArray> pooled;
  std::map<Context, SharedMemory::Device> devices;
};

void PushSegment(const std::shared_ptr<const BoundPlan>& bound, const Plan::Segment& segment,
                 bool is_train);

}  // namespace shoal
