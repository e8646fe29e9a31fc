#include "engine/copies.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "engine/gpu.h"
#include "engine/profiler.h"

namespace shoal {
namespace {

// The lane in which a copy between two places runs.
Task CopyTask(Context from, Context to) {
  if (!from.is_gpu()) return {.ctx = to, .lane = to.is_gpu() ? Lane::kCopy : Lane::kCompute};
  if (!to.is_gpu()) return {.ctx = from, .lane = Lane::kDownload};
  return {.ctx = to, .lane = from == to ? Lane::kCompute : Lane::kCommunicate};
}

}  // namespace

NDArray OnContext(const NDArray& array, Context ctx) {
  if (array.ctx() == ctx) return array;
  NDArray copy(array.shape(), ctx, array.dtype(), array.engine());
  array.CopyTo(copy);
  return copy;
}

void QueueCopies(std::vector<ArrayCopy> copies) {
  std::map<std::pair<Context, Context>, std::vector<ArrayCopy>> routes;
  for (ArrayCopy& copy : copies) {
    routes[{copy.source.ctx(), copy.target.ctx()}].push_back(std::move(copy));
  }
  for (auto& [ends, route] : routes) {
    Task task = CopyTask(ends.first, ends.second);
    // What a GPU computes is ready for the engine long before it exists. An urgent copy of a late
    // result would hold up those of earlier ones.
    if (!ends.first.is_gpu()) {
      task.priority = std::ranges::max_element(route, {}, &ArrayCopy::priority)->priority;
    }
    for (const ArrayCopy& copy : route) {
      task.reads.push_back(copy.source.var());
      copy.target.DeclareWrite(task);
    }
    Engine& engine = route[0].source.engine();
    engine.Push(std::move(task), [all = std::move(route)](const RunContext& run) {
      const Context from = all[0].source.ctx();
      if (from.is_gpu() && from != run.ctx) gpu::EnablePeerAccess(run.ctx.id, from.id);
      for (const ArrayCopy& copy : all) CopyInTask(run, copy.source, copy.target);
    });
  }
}

void CopyInTask(const RunContext& run, const NDArray& source, const NDArray& target) {
  if (source.bytes() == target.bytes()) return;
  const Span span(SpanKind::kCopy, "copy", {}, source.size_bytes());
  if (run.ctx.is_gpu()) {
    return gpu::Copy(source.bytes(), target.bytes(), source.size_bytes(), run.stream);
  }
  std::memmove(target.bytes(), source.bytes(), source.size_bytes());
}

void ZeroInTask(const RunContext& run, const NDArray& array) {
  if (run.ctx.is_gpu()) return gpu::Zero(array.bytes(), array.size_bytes(), run.stream);
  std::memset(array.bytes(), 0, array.size_bytes());
}

}  // namespace shoal
