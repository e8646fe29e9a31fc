#include "graph/executor_impl.h"

#include <algorithm>

#include <shoal/engine/error.h>

#include "engine/copies.h"
#include "graph/compile.h"
#include "graph/head_gradients.h"
#include "ops/step_state.h"

namespace shoal {
namespace {

using Home = Plan::Buffer::Home;

constexpr size_t kMostRecentPrograms = 8;

NDArray VariableFor(const Plan::Buffer& buffer, const BindArrays& arrays, SharedMemory& memory) {
  switch (buffer.home) {
    case Home::kArgument:
      return arrays.arguments.at(buffer.name);
    case Home::kAuxState:
      return arrays.aux_states.at(buffer.name);
    case Home::kGradient:
      return arrays.gradients.at(buffer.name);
    case Home::kLossScale:
      return memory.LossScale(buffer);
    case Home::kArena:
    case Home::kOutput:
    case Home::kEdge:
      break;
  }
  return {};
}

void PushStepState(const NDArray& target, const RandomPosition& position) {
  const StepState state{position.seed, position.step, position.first_sample};
  target.engine().Push({.ctx = target.ctx(), .writes = {target.var()}},
                       [state, target](const RunContext& run) {
                         auto* place = reinterpret_cast<StepState*>(target.bytes());
                         if (run.ctx.is_gpu()) return WriteStepStateGpu(run, state, place);
                         *place = state;
                       });
}

}  // namespace

Recipe::Recipe(Symbol from, BindOptions with)
    : symbol_(std::move(from)), options_(std::move(with)) {
  options_.shared_exec = nullptr;
}

std::shared_ptr<Program> Recipe::ProgramFor(const BindArrays& arrays, Engine& engine) {
  std::vector<Shape> shapes;
  for (const ArrayMap* map : {&arrays.arguments, &arrays.aux_states}) {
    for (const auto& [name, array] : *map) shapes.push_back(array.shape());
  }
  const auto found =
      std::ranges::find_if(recent_, [&](const auto& entry) { return entry.first == shapes; });
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    recent_.emplace_front(
        std::move(shapes),
        std::make_shared<Program>(Compile(symbol_, arrays, options_, engine), options_.capture));
    if (recent_.size() > kMostRecentPrograms) recent_.pop_back();
  }
  return recent_.front().second;
}

Executor::Impl::Binding::Binding(const Impl& executor, std::shared_ptr<Program> compiled)
    : program(std::move(compiled)), claim(executor.memory, program->plan) {
  std::vector<NDArray> by_buffer;
  by_buffer.reserve(program->plan.buffers.size());
  for (const Plan::Buffer& buffer : program->plan.buffers) {
    by_buffer.push_back(VariableFor(buffer, executor.arrays, *executor.memory));
  }
  variables = std::make_shared<std::vector<NDArray>>(std::move(by_buffer));
}

Executor::Impl::Impl(std::shared_ptr<Recipe> from, BindArrays given,
                     std::shared_ptr<SharedMemory> shared)
    : recipe(std::move(from)),
      memory(std::move(shared)),
      arrays(std::move(given)),
      whole_(*this, recipe->ProgramFor(arrays, memory->engine())) {}

std::shared_ptr<SharedMemory> Executor::Impl::MemoryFor(const BindOptions& options,
                                                        Engine& engine) {
  if (options.shared_exec == nullptr) return std::make_shared<SharedMemory>(options.ctx, engine);
  const std::shared_ptr<SharedMemory>& shared = options.shared_exec->impl().memory;
  Require(shared->ctx() == options.ctx, "Bind: shared_exec is on ", shared->ctx(),
          " but the executor is on ", options.ctx);
  return shared;
}

// Each of these drops the pass before it pushes, so one that a monitor's exception cuts short
// cannot be continued.

void Executor::Impl::Forward(bool is_train) {
  Pass pass = BeginPass(monitor ? Stepwise() : whole_, is_train);
  const Plan& running = pass.binding->program->plan;
  Push(Bind(*pass.binding), running.forward_segments, is_train);
  pass.nodes_done = running.node_count;
  pass_ = pass;
}

int Executor::Impl::PartialForward(bool is_train, int step) {
  const int nodes = plan().node_count;
  Require(step >= 0, "PartialForward: step is ", step, "; expected 0 to ", nodes - 1);
  if (step >= nodes) return 0;
  Pass pass = step == 0 ? BeginPass(Stepwise(), is_train) : pass_.value_or(Pass());
  const int expected = pass.nodes_done % nodes;
  Require(step == expected, "PartialForward: got step ", step, " but the next is ", expected,
          "; steps run in order, from 0");
  Require(is_train == pass.is_train, "PartialForward: is_train is ", is_train, " at step ", step,
          " but was ", pass.is_train, " at step 0");
  CheckPassIsIntact("PartialForward", pass);
  pass_.reset();

  const Plan& running = pass.binding->program->plan;
  const auto left = std::span(running.forward_segments).subspan(pass.segments_done);
  const auto end = std::ranges::find_if(left, [&](const Plan::Segment& segment) {
    return step < nodes - 1 && running.steps[segment.begin].position > step;
  });
  Push(Bind(*pass.binding), {left.begin(), end}, is_train);
  pass.segments_done += end - left.begin();
  ++pass.nodes_done;
  pass_ = pass;
  return nodes - pass.nodes_done;
}

void Executor::Impl::Backward(const std::vector<NDArray>& head_gradients) {
  Require(!arrays.gradients.empty(), "Backward: the executor was bound without gradients");
  if (!pass_) Fail("Backward: call Forward first, and again before each Backward");
  const Pass pass = *pass_;
  const Plan& running = pass.binding->program->plan;
  Require(pass.nodes_done == running.node_count, "Backward: PartialForward has run only ",
          pass.nodes_done, " of ", running.node_count, " steps");
  CheckPassIsIntact("Backward", pass);
  CheckHeadGradients(running, head_gradients);
  pass_.reset();

  const std::shared_ptr<const BoundPlan> bound = Bind(*pass.binding);
  std::vector<ArrayCopy> copies;
  for (size_t i = 0; i < running.outputs.size(); ++i) {
    const int buffer = running.head_gradients[i];
    if (buffer != Plan::kNone) copies.push_back({head_gradients[i], bound->ViewOf(buffer)});
  }
  QueueCopies(std::move(copies));
  Push(bound, running.backward_segments, pass.is_train);
}

const std::vector<NDArray>& Executor::Impl::Outputs() {
  if (outputs_.empty()) {
    outputs_ = TakePooled(plan(), plan().outputs);
    for (const NDArray& output : outputs_) output.SetZero();
  }
  return outputs_;
}

void Executor::Impl::ReleaseOutputs() {
  memory->ExpectReleases();
  outputs_.clear();
  whole_.edges.clear();
  if (stepwise_) stepwise_->edges.clear();
  if (pass_) pass_->is_released = true;
}

Executor::Impl::Binding& Executor::Impl::Stepwise() {
  if (stepwise_) return *stepwise_;
  Plan compiled =
      Compile(recipe->symbol(), arrays, recipe->options(), memory->engine(), /*stepwise=*/true);
  return stepwise_.emplace(*this,
                           std::make_shared<Program>(std::move(compiled), /*captures=*/false));
}

std::vector<NDArray> Executor::Impl::TakePooled(const Plan& from,
                                                std::span<const int> buffers) const {
  std::vector<NDArray> taken;
  taken.reserve(buffers.size());
  for (const int buffer : buffers) taken.push_back(memory->TakePooled(from.buffers[buffer]));
  return taken;
}

Executor::Impl::Pass Executor::Impl::BeginPass(Binding& binding, bool is_train) {
  pass_.reset();
  const Plan& running = binding.program->plan;
  const uint64_t turn = memory->BeginTurn(running);
  if (outputs_.empty()) outputs_ = TakePooled(running, running.outputs);
  if (binding.edges.empty()) {
    binding.edges = TakePooled(running, std::span(running.pooled).subspan(outputs_.size()));
  }
  if (running.uses_step_state) {
    for (const auto& [ctx, arena] : running.arenas) {
      PushStepState(memory->devices().at(ctx).step_state, memory->position);
    }
  }
  if (is_train) ++memory->position.step;
  return {.binding = &binding, .turn = turn, .is_train = is_train};
}

void Executor::Impl::CheckPassIsIntact(const char* call, const Pass& pass) const {
  Require(pass.turn == memory->turn(), call,
          ": an executor that shares this one's arena has run Forward since, and overwritten what ",
          call, " needs; call Forward again");
  Require(!pass.is_released, call, ": ReleaseOutputs has been called since Forward, and ", call,
          " needs the outputs; release them afterwards");
}

void Executor::Impl::CheckHeadGradients(const Plan& from, const std::vector<NDArray>& given) const {
  CheckHeadGradientCount(given, outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (from.head_gradients[i] == Plan::kNone) continue;
    const Plan::Buffer& output = from.buffers[from.outputs[i]];
    CheckHeadGradient(given, i, output.name, output.spec, memory->engine());
  }
}

std::shared_ptr<const BoundPlan> Executor::Impl::Bind(const Binding& binding) const {
  BoundPlan bound{binding.program, binding.variables, outputs_, memory->devices()};
  bound.pooled.insert(bound.pooled.end(), binding.edges.begin(), binding.edges.end());
  return std::make_shared<BoundPlan>(std::move(bound));
}

void Executor::Impl::Push(const std::shared_ptr<const BoundPlan>& bound,
                          std::span<const Plan::Segment> segments, bool is_train) const {
  for (const Plan::Segment& segment : segments) {
    const Plan::Step& step = bound->plan().steps[segment.begin];
    if (monitor && monitor_all) ShowTaps(*bound, step, /*inputs=*/true);
    PushSegment(bound, segment, is_train);
    if (monitor) ShowTaps(*bound, step, /*inputs=*/false);
  }
}

void Executor::Impl::ShowTaps(const BoundPlan& bound, const Plan::Step& step, bool inputs) const {
  for (const Plan::Tap& tap : step.taps) {
    if (tap.is_input != inputs) continue;
    const Plan::Buffer& buffer = bound.plan().buffers[tap.buffer];
    const NDArray copy(buffer.spec.shape, buffer.ctx, buffer.spec.dtype, memory->engine());
    QueueCopies({{bound.ViewOf(tap.buffer), copy}});
    monitor(tap.name, copy);
  }
}

}  // namespace shoal
