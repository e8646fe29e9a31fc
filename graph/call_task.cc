#include "graph/call_task.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <span>
#include <utility>

#include "engine/interruption.h"
#include "engine/profiler.h"
#include "ops/step_state.h"

namespace shoal {
namespace {

// Results are allocated when a call is queued, so a loop that never waits would take all memory.
// While a ticket lives, its bytes count against the thread that took it.
class Ticket {
 public:
  explicit Ticket(int64_t bytes) : bytes_(std::max(bytes, kLeastBytes)) {
    thread_local const auto own = std::make_shared<Backlog>();
    backlog_ = own;
    std::unique_lock lock(own->mutex);
    if (own->bytes > kMostBytes) {
      InterruptScope::Wait(own->shrunk, lock, [this] { return backlog_->IsShort(); });
    }
    own->bytes += bytes_;
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() {
    const std::lock_guard lock(backlog_->mutex);
    backlog_->bytes -= bytes_;
    if (backlog_->IsShort()) backlog_->shrunk.notify_one();
  }

 private:
  static constexpr int64_t kMostBytes = int64_t{256} << 20;
  static constexpr int64_t kLeastBytes = kMostBytes / 4096;

  struct Backlog {
    // Well below the limit, so that the thread is not woken for every call.
    bool IsShort() const { return bytes <= kMostBytes / 2; }

    std::mutex mutex;
    std::condition_variable shrunk;
    int64_t bytes = 0;
  };

  int64_t bytes_;
  std::shared_ptr<Backlog> backlog_;
};

int64_t ResultBytes(const std::vector<KernelOperand>& results) {
  int64_t bytes = 0;
  for (const KernelOperand& result : results) bytes += result.array.size_bytes();
  return bytes;
}

// All that one pass uses, kept until it has ended.
class Launch {
 public:
  Launch(Call call, std::shared_ptr<CallKernel> kernel, KernelPass pass, KernelOperands operands)
      : call_(std::move(call)),
        kernel_(std::move(kernel)),
        forward_(pass == KernelPass::kForward),
        ticket_(WorkspaceBytes() + ResultBytes(forward_ ? operands.outputs : operands.input_grads)),
        operands_(std::move(operands)) {
    const CallPlan& plan = *call_.plan;
    if (WorkspaceBytes() > 0) workspace_ = plan.Allocate({{WorkspaceBytes()}, DType::kUint8});
    if (plan.is_random && plan.ctx.is_gpu()) {
      gpu_step_ = plan.Allocate({{sizeof(StepState)}, DType::kUint8});
    }
    for (KernelOperand& aux : operands_.aux_states) aux.request = OpRequest::kAdd;
  }

  // Call it once, before Run.
  Task Resolve() {
    Task task{.ctx = call_.plan->ctx};
    const OperatorSetup& setup = call_.plan->setup;
    tensors_.reserve(2 * (setup.inputs.size() + setup.outputs.size()) + setup.aux_states.size());
    args_ = {.output_grads = Add(operands_.output_grads, setup.outputs, task),
             .inputs = Add(operands_.inputs, setup.inputs, task),
             .outputs = Add(operands_.outputs, setup.outputs, task),
             .input_grads = Add(operands_.input_grads, setup.inputs, task),
             .aux_states = Add(operands_.aux_states, setup.aux_states, task)};
    for (const NDArray* scratch : {&workspace_, &gpu_step_}) {
      if (!scratch->is_null()) task.writes.push_back(scratch->var());
    }
    return task;
  }

  void Run(const RunContext& run, const Completion* done) {
    const Busy busy(Activity::kCompute);
    const KernelSpan span(run.ctx, KindOfPass(!forward_), call_.plan->type, call_.name);
    NamingCall(call_.plan->type, call_.name, [&] {
      context_ = {.run = run,
                  .is_train = call_.is_train,
                  .workspace = workspace_.is_null() ? nullptr : workspace_.bytes(),
                  .step = PlaceStepState(run),
                  .node = call_.draw.node,
                  .done = done};
      if (!forward_) return kernel_->op->Backward(context_, args_);
      kernel_->op->Forward(context_, {args_.inputs, args_.outputs, args_.aux_states});
    });
  }

 private:
  int64_t WorkspaceBytes() const {
    return forward_ ? kernel_->op->ForwardWorkspaceBytes() : kernel_->op->BackwardWorkspaceBytes();
  }

  std::span<const Tensor> Add(const std::vector<KernelOperand>& operands,
                              const std::vector<TensorSpec>& specs, Task& task) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const auto& [array, request] = operands[i];
      if (array.is_null()) {
        tensors_.push_back({nullptr, &specs[i]});
        continue;
      }
      if (request != OpRequest::kNull) array.DeclareWrite(task);
      if (request != OpRequest::kWrite) task.reads.push_back(array.var());
      tensors_.push_back({array.bytes(), &specs[i], request});
    }
    return std::span<const Tensor>(tensors_).last(operands.size());
  }

  const StepState* PlaceStepState(const RunContext& run) {
    step_ = {.seed = call_.draw.seed, .step = call_.draw.step};
    if (gpu_step_.is_null()) return run.ctx.is_gpu() ? nullptr : &step_;
    auto* place = reinterpret_cast<StepState*>(gpu_step_.bytes());
    WriteStepStateGpu(run, step_, place);
    return place;
  }

  Call call_;
  std::shared_ptr<CallKernel> kernel_;
  bool forward_;
  Ticket ticket_;
  KernelOperands operands_;
  NDArray workspace_;
  NDArray gpu_step_;
  StepState step_;
  std::vector<Tensor> tensors_;
  BackwardArgs args_;
  OpContext context_;
};

}  // namespace

void PushKernel(const Call& call, std::shared_ptr<CallKernel> kernel, KernelPass pass,
                KernelOperands operands) {
  Engine& engine = call.plan->engine;
  const Var turn = kernel->turn;
  auto launch = std::make_shared<Launch>(call, std::move(kernel), pass, std::move(operands));
  Task task = launch->Resolve();
  if (call.plan->property->exec_type() == ExecType::kSync) {
    return engine.Push(std::move(task), [launch = std::move(launch)](const RunContext& run) {
      launch->Run(run, nullptr);
    });
  }
  task.writes.push_back(turn);
  engine.PushAsync(std::move(task),
                   [launch, label = call.Label()](const RunContext& run, const Completion& done) {
                     const Completion named = NamingCompletion(label, done);
                     launch->Run(run, &named);
                   });
  // A second task keeps the operands until the kernel has ended. It frees them on a thread of the
  // engine, because a kernel's destructor may join the thread that called the Completion.
  engine.Push({.writes = {turn}, .lane = Lane::kCopy},
              [launch = std::move(launch)](const RunContext& /*run*/) {});
}

}  // namespace shoal
