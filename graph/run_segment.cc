#include "graph/run_segment.h"

#include <algorithm>
#include <utility>

#include "engine/copies.h"
#include "engine/profiler.h"
#include "graph/naming.h"

namespace shoal {
namespace {

using Home = Plan::Buffer::Home;

// Outputs that are released after each step alternate between a few blocks of the pool.
constexpr size_t kMostRecordings = 16;

class SegmentRunner {
 public:
  SegmentRunner(const BoundPlan& bound, const Plan::Segment& segment, const RunContext& run,
                bool is_train)
      : bound_(bound), segment_(segment), context_{.run = run, .is_train = is_train} {
    const SharedMemory::Device& device = bound.devices.at(bound.plan().steps[segment.begin].ctx);
    arena_ = device.arena.bytes();
    context_.step = reinterpret_cast<const StepState*>(device.step_state.bytes());
  }

  void Run() {
    const Busy busy(Activity::kCompute);
    const auto found = bound_.program->recordings.find(segment_.begin);
    if (found == bound_.program->recordings.end()) return RunSteps();
    std::list<Program::Recording>& recordings = found->second;
    std::vector<const std::byte*> addresses = ListAddresses();
    const auto seen = std::ranges::find_if(recordings, [&](const Program::Recording& recording) {
      return recording.is_train == context_.is_train && recording.addresses == addresses;
    });
    // The first run is a plain one, in which the libraries load and compile what they need.
    if (seen == recordings.end()) {
      if (recordings.size() == kMostRecordings) recordings.pop_back();
      recordings.push_front({std::move(addresses), context_.is_train});
      return RunSteps();
    }
    recordings.splice(recordings.begin(), recordings, seen);
    if (!seen->replay) seen->replay = gpu::Capture(context_.run.stream, [this] { RunSteps(); });
    const Plan::Step& first = bound_.plan().steps[segment_.begin];
    const KernelSpan span(first.ctx, KindOfPass(first.calls_backward), "CUDA graph", first.name);
    seen->replay(context_.run.stream);
  }

  void Start(const Completion& done) {
    context_.done = &done;
    RunSteps();
  }

 private:
  std::byte* AddressOf(int index) const {
    if (index == Plan::kNone) return nullptr;
    const Plan::Buffer& buffer = bound_.plan().buffers[index];
    return buffer.home == Home::kArena ? arena_ + buffer.offset : bound_.ArrayOf(index).bytes();
  }

  std::vector<const std::byte*> ListAddresses() const {
    std::vector<const std::byte*> addresses = {arena_};
    for (const auto* list : {&segment_.reads, &segment_.writes}) {
      for (const int buffer : *list) addresses.push_back(AddressOf(buffer));
    }
    return addresses;
  }

  std::span<const Tensor> Resolve(const std::vector<Plan::Operand>& operands) {
    for (const Plan::Operand& operand : operands) {
      const bool present = operand.buffer != Plan::kNone;
      tensors_.push_back({AddressOf(operand.buffer),
                          present ? &bound_.plan().buffers[operand.buffer].spec : nullptr,
                          operand.request});
    }
    return std::span<const Tensor>(tensors_).last(operands.size());
  }

  void RunStep(const Plan::Step& step) {
    context_.workspace = AddressOf(step.workspace);
    context_.node = step.node;
    tensors_.clear();
    tensors_.reserve(step.inputs.size() + step.outputs.size() + step.aux_states.size() +
                     step.output_grads.size() + step.input_grads.size());
    if (step.calls_backward) {
      step.kernel->Backward(
          context_, {Resolve(step.output_grads), Resolve(step.inputs), Resolve(step.outputs),
                     Resolve(step.input_grads), Resolve(step.aux_states)});
    } else {
      step.kernel->Forward(context_,
                           {Resolve(step.inputs), Resolve(step.outputs), Resolve(step.aux_states)});
    }
  }

  void RunSteps() {
    for (int index = segment_.begin; index < segment_.end; ++index) {
      const Plan::Step& step = bound_.plan().steps[index];
      const KernelSpan span(step.ctx, KindOfPass(step.calls_backward), step.type, step.name);
      NamingOperator(step.type, step.name, [&] { RunStep(step); });
    }
  }

  const BoundPlan& bound_;
  const Plan::Segment& segment_;
  OpContext context_;
  std::byte* arena_ = nullptr;
  std::vector<Tensor> tensors_;
};

Task TaskOf(const BoundPlan& bound, const Plan::Segment& segment) {
  const Context ctx = bound.plan().steps[segment.begin].ctx;
  const SharedMemory::Device& device = bound.devices.at(ctx);
  Task task{.ctx = ctx, .writes = {device.arena.var(), device.step_state.var()}};
  // Forward starts afresh, whatever became of the pass before.
  if (!segment.starts_arena) task.reads.push_back(device.arena.var());
  for (const int buffer : segment.reads) task.reads.push_back(bound.ArrayOf(buffer).var());
  for (const int buffer : segment.writes) {
    // A pooled array may be a view, but nothing else is in its block.
    if (bound.plan().buffers[buffer].is_pooled()) {
      task.writes.push_back(bound.ArrayOf(buffer).var());
    } else {
      bound.ArrayOf(buffer).DeclareWrite(task);
    }
  }
  return task;
}

void PushAsyncKernel(const std::shared_ptr<const BoundPlan>& bound, const Plan::Segment& segment,
                     bool is_train) {
  const Plan::Step& step = bound->plan().steps[segment.begin];
  const NDArray& step_state = bound->devices.at(step.ctx).step_state;
  step_state.engine().PushAsync(
      TaskOf(*bound, segment),
      [bound, &segment, &step, is_train](const RunContext& run, const Completion& done) {
        SegmentRunner(*bound, segment, run, is_train)
            .Start(NamingCompletion(OperatorLabel(step.type, step.name), done));
      });
  // Keeps the kernel and its memory until it has ended. Its Completion cannot: the kernel may own
  // that, and the thread that calls it.
  step_state.engine().Push({.ctx = step.ctx, .writes = {step_state.var()}},
                           [bound](const RunContext& /*run*/) {});
}

bool CanReplay(const Plan& plan, const Plan::Segment& segment) {
  return std::all_of(plan.steps.begin() + segment.begin, plan.steps.begin() + segment.end,
                     [](const Plan::Step& step) {
                       return step.ctx.is_gpu() && step.kind == Plan::Step::Kind::kKernel &&
                              step.kernel->CanReplay();
                     });
}

}  // namespace

Program::Program(Plan compiled, bool captures) : plan(std::move(compiled)) {
  for (const auto* segments : {&plan.forward_segments, &plan.backward_segments}) {
    for (const Plan::Segment& segment : *segments) {
      if (captures && CanReplay(plan, segment)) recordings.try_emplace(segment.begin);
    }
  }
}

const NDArray& BoundPlan::ArrayOf(int buffer) const {
  const Plan::Buffer& described = plan().buffers[buffer];
  return described.is_pooled() ? pooled[described.slot] : (*variables)[buffer];
}

NDArray BoundPlan::ViewOf(int buffer) const {
  const Plan::Buffer& described = plan().buffers[buffer];
  if (described.home != Home::kArena) return ArrayOf(buffer);
  return devices.at(described.ctx)
      .arena.Slice(described.offset, described.offset + described.spec.size_bytes());
}

void PushSegment(const std::shared_ptr<const BoundPlan>& bound, const Plan::Segment& segment,
                 bool is_train) {
  const Plan::Step& first = bound->plan().steps[segment.begin];
  switch (first.kind) {
    case Plan::Step::Kind::kTransfer:
      return QueueCopies(
          {{bound->ArrayOf(first.inputs[0].buffer), bound->ArrayOf(first.outputs[0].buffer)}});
    case Plan::Step::Kind::kAsyncKernel:
      return PushAsyncKernel(bound, segment, is_train);
    case Plan::Step::Kind::kKernel:
      break;
  }
  Engine& engine = bound->devices.at(first.ctx).arena.engine();
  engine.Push(TaskOf(*bound, segment), [bound, &segment, is_train](const RunContext& run) {
    SegmentRunner(*bound, segment, run, is_train).Run();
  });
}

}  // namespace shoal
