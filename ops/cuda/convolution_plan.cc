#include "ops/cuda/convolution_plan.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <map>
#include <optional>

#include <shoal/engine/error.h>
#include <shoal/engine/shape.h>

#include "engine/cuda/check.h"
#include "engine/gpu.h"
#include "ops/cuda/cudnn.h"
#include "ops/cuda/plan_file.h"
#include "ops/workspace.h"

namespace shoal::gpu {
namespace {

constexpr size_t kMostCandidates = 12;
// A plan that needs more is taken only if there is no other.
constexpr int64_t kWorkspaceLimitBytes = int64_t{256} << 20;

std::string CardName(int device) {
  static auto* const names = new std::map<int, std::string>;
  std::string& name = (*names)[device];
  if (name.empty()) {
    cudaDeviceProp properties{};
    Check(cudaGetDeviceProperties(&properties, device), "asking for the card's name");
    name = StrCat(properties.name, " with ", properties.multiProcessorCount, " multiprocessors");
  }
  return name;
}

std::vector<int64_t> BuildCandidates(CudnnGraph& graph) {
  std::vector<int64_t> candidates;
  std::optional<int64_t> least_oversized;
  for (int64_t plan = 0; plan < graph.CountPlans() && candidates.size() < kMostCandidates; ++plan) {
    if (!graph.TryToBuild(plan)) continue;
    const int64_t bytes = graph.WorkspaceBytes(plan);
    if (bytes <= kWorkspaceLimitBytes) {
      candidates.push_back(plan);
    } else if (!least_oversized || bytes < graph.WorkspaceBytes(*least_oversized)) {
      least_oversized = plan;
    }
  }
  if (candidates.empty() && least_oversized) candidates.push_back(*least_oversized);
  return candidates;
}

class Stopwatch {
 public:
  explicit Stopwatch(GpuStream stream) : stream_(static_cast<cudaStream_t>(stream)) {
    for (cudaEvent_t& event : events_) Check(cudaEventCreate(&event), "making an event");
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() {
    for (cudaEvent_t event : events_) cudaEventDestroy(event);
  }

  template <class Enqueue>
  float MillisecondsEach(int repeats, const Enqueue& enqueue) {
    const char* action = "timing a convolution";
    Check(cudaEventRecord(events_[0], stream_), action);
    for (int i = 0; i < repeats; ++i) enqueue();
    Check(cudaEventRecord(events_[1], stream_), action);
    Check(cudaEventSynchronize(events_[1]), action);
    float milliseconds = 0;
    Check(cudaEventElapsedTime(&milliseconds, events_[0], events_[1]), action);
    return milliseconds / static_cast<float>(repeats);
  }

 private:
  cudaStream_t stream_;
  std::array<cudaEvent_t, 2> events_{};
};

// Of those that run; for a deterministic problem the first, since timing could pick another, with
// other bits, in the next run. Empty if the card has no room for the trial, whose memory is outside
// the pool because that would keep it.
std::optional<int64_t> FindFastest(const RunContext& run, const ConvolutionProblem& problem,
                                   const CudnnGraph& graph,
                                   const std::vector<int64_t>& candidates) {
  WorkspaceLayout layout;
  const auto reserve = [&](const std::vector<int64_t>& dims) {
    return layout.Reserve(Shape(dims).size() * SizeOf(problem.dtype));
  };
  const std::array offsets = {reserve(problem.data), reserve(problem.weight),
                              reserve(problem.output)};
  int64_t workspace_bytes = 0;
  for (const int64_t plan : candidates) {
    workspace_bytes = std::max(workspace_bytes, graph.WorkspaceBytes(plan));
  }
  const int64_t workspace = layout.Reserve(workspace_bytes);
  const auto free = [ctx = run.ctx](std::byte* block) { Free(ctx, block); };
  const std::unique_ptr<std::byte[], decltype(free)> memory(Allocate(run.ctx, layout.bytes()),
                                                            free);
  if (memory == nullptr) return std::nullopt;
  Zero(memory.get(), layout.bytes(), run.stream);

  const ConvolutionOperands operands{&memory[offsets[0]], &memory[offsets[1]], &memory[offsets[2]]};
  Stopwatch stopwatch(run.stream);
  std::optional<int64_t> fastest;
  float least = std::numeric_limits<float>::infinity();
  for (const int64_t plan : candidates) {
    const auto enqueue = [&] { graph.Run(run, plan, operands, memory.get() + workspace); };
    try {
      enqueue();  // Loads its code.
    } catch (const Error&) {
      // Some plans are refused only when they run.
      if (!fastest && plan == candidates.back()) throw;
      continue;
    }
    if (problem.deterministic) return plan;
    if (stopwatch.MillisecondsEach(1, enqueue) > 2 * least) continue;
    const float milliseconds = stopwatch.MillisecondsEach(8, enqueue);
    if (milliseconds >= least) continue;
    least = milliseconds;
    fastest = plan;
  }
  return fastest;
}

int64_t ChoosePlan(const RunContext& run, const ConvolutionProblem& problem, CudnnGraph& graph) {
  static auto* const file = new PlanFile(PlanFile::DefaultPath());
  const char* tf32 = std::getenv("NVIDIA_TF32_OVERRIDE");
  const std::string key =
      StrCat(CardName(run.ctx.id), ", cuDNN ", CudnnVersion(),
             tf32 != nullptr && *tf32 == '0' ? " without TF32, " : ", ", problem.Describe());
  if (const std::string known = file->Find(key); !known.empty()) {
    for (int64_t plan = 0; plan < graph.CountPlans(); ++plan) {
      if (graph.PlanName(plan) == known && graph.TryToBuild(plan)) return plan;
    }
  }
  const std::vector<int64_t> candidates = BuildCandidates(graph);
  Require(!candidates.empty(), "cuDNN has no plan for this: ", key);
  const std::optional<int64_t> fastest = FindFastest(run, problem, graph, candidates);
  if (fastest) file->Add(key, graph.PlanName(*fastest));
  return fastest.value_or(candidates[0]);
}

}  // namespace

const ConvolutionPlan& ConvolutionPlan::For(int device, const ConvolutionProblem& problem) {
  // Also guards the statics here and above, and keeps two timings from disturbing each other.
  const CudnnPlanning planning(device);
  static auto* const plans = new std::map<std::pair<int, std::string>, const ConvolutionPlan*>;
  const ConvolutionPlan*& plan = (*plans)[{device, problem.Describe()}];
  if (plan == nullptr) plan = new ConvolutionPlan(planning.run(), problem);
  return *plan;
}

ConvolutionPlan::ConvolutionPlan(const RunContext& run, const ConvolutionProblem& problem)
    : graph_(run, problem),
      plan_(ChoosePlan(run, problem, graph_)),
      workspace_bytes_(graph_.WorkspaceBytes(plan_)) {}

void ConvolutionPlan::Run(const RunContext& run, const ConvolutionOperands& operands,
                          void* workspace) const {
  const std::lock_guard lock(mutex_);
  graph_.Run(run, plan_, operands, workspace);
}

}  // namespace shoal::gpu
