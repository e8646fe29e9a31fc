#include "graph/piece_cost.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <set>

#include "graph/compile.h"

namespace shoal {
namespace {

// Short pieces are repeated for this long, so that the wait for the engine does not count.
constexpr double kSampleSeconds = 0.002;

// What Forward leaves in the arena for Backward.
int64_t KeptBytes(const Plan& plan) {
  std::set<int> written;
  int64_t bytes = 0;
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    plan.steps[index].ForEachOperand([&](const Plan::Operand& operand) {
      const Plan::Buffer& buffer = plan.buffers[operand.buffer];
      if (buffer.home != Plan::Buffer::Home::kArena) return;
      if (index < plan.forward_steps) {
        written.insert(operand.buffer);
      } else if (written.erase(operand.buffer) > 0) {
        bytes += buffer.spec.size_bytes();
      }
    });
  }
  return std::min(bytes, plan.arena_bytes());
}

double TimeRuns(Executor& executor, int count) {
  const bool trains = !executor.grad_dict().empty();
  const auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < count; ++run) {
    executor.Forward(trains);
    if (trains) executor.Backward(executor.outputs());
  }
  executor.engine().WaitForAll();
  for (const NDArray& output : executor.outputs()) output.WaitToWrite();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
}

double Time(Executor& executor) {
  TimeRuns(executor, 1);  // The first also pays for its memory's pages.
  std::array<double, 3> samples = {TimeRuns(executor, 1)};
  const int count = std::clamp(static_cast<int>(kSampleSeconds / samples[0]), 1, 50);
  for (size_t i = count > 1 ? 0 : 1; i < samples.size(); ++i)
    samples[i] = TimeRuns(executor, count);
  std::ranges::sort(samples);
  return samples[1];
}

}  // namespace

PieceCost MeasurePiece(const Partition& partition, const Partition::Piece& piece,
                       const Graph& shaped, OpRequest request, const BindOptions& options,
                       Engine& engine, int64_t free_bytes) {
  std::vector<int> arguments = piece.variables;
  for (const int link : piece.incoming) arguments.push_back(partition.links()[link].value);
  const auto bytes_of = [&](int value) { return shaped.values[value].spec.size_bytes(); };
  BindInputs inputs{.request = request, .engine = &engine};
  PieceCost cost;
  int64_t argument_bytes = 0;
  for (const int value : arguments) {
    if (!partition.WantsGradient(value)) inputs.frozen.insert(partition.NameOf(value));
    if (partition.IsInput(value)) cost.kept_bytes += bytes_of(value);
    argument_bytes += bytes_of(value) * (partition.WantsGradient(value) ? 2 : 1);
  }
  for (const int value : piece.outputs) cost.kept_bytes += bytes_of(value);
  if (argument_bytes + cost.kept_bytes > free_bytes) {
    // It cannot even be bound, so its values stand in for its arena.
    for (const int op : piece.ops) {
      for (const int value : shaped.ops[op].outputs) cost.scratch_bytes += bytes_of(value);
    }
    return cost;
  }

  const Symbol symbol = partition.SymbolOf(piece, shaped);
  Executor executor = Executor::SimpleBind(symbol, inputs, options);
  BindArrays arrays{executor.arg_dict(), executor.aux_dict(), executor.grad_dict()};
  for (const auto& entry : arrays.gradients) arrays.requests[entry.first] = request;
  const int64_t kept = KeptBytes(Compile(symbol, arrays, options, engine));
  cost.kept_bytes += kept;
  cost.scratch_bytes = executor.planned_bytes() - kept;
  if (argument_bytes + cost.kept_bytes + cost.scratch_bytes <= free_bytes) {
    cost.seconds = Time(executor);
  }
  engine.WaitForAll();
  return cost;
}

}  // namespace shoal
