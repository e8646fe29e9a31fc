#include "engine/gpu_lane.h"

#include <algorithm>
#include <atomic>

#include "engine/ledger.h"
#include "engine/var_state.h"

namespace shoal {
namespace {

using Events = std::vector<std::shared_ptr<const gpu::Event>>;

// Guards every UnfinishedWork, and VarState's pointer to one. No CUDA call is made under it.
std::mutex unfinished_mutex;
// Spares the tasks of a job without GPUs the lock.
std::atomic<bool> any_gpu_work = false;

Events ConflictsOf(const Task& task) {
  Events events;
  {
    const std::lock_guard lock(unfinished_mutex);
    for (const auto* list : {&task.reads, &task.writes}) {
      for (const Var& var : *list) {
        const UnfinishedWork* work = VarState::Of(var)->unfinished.get();
        if (work == nullptr) continue;
        if (work->write) events.push_back(work->write);
        if (list == &task.writes)
          events.insert(events.end(), work->reads.begin(), work->reads.end());
      }
    }
  }
  std::sort(events.begin(), events.end());
  events.erase(std::unique(events.begin(), events.end()), events.end());
  return events;
}

// The host sees a GPU compute only by waiting for it.
void Await(const gpu::Event& event) {
  const Busy busy(Activity::kCompute);
  event.Synchronize();
}

UnfinishedWork& UnfinishedOf(const Var& var) {
  std::shared_ptr<UnfinishedWork>& work = VarState::Of(var)->unfinished;
  if (work == nullptr) work = std::make_shared<UnfinishedWork>();
  return *work;
}

}  // namespace

GpuLane::~GpuLane() {
  if (stream_ == nullptr) return;
  try {
    // Events outlive the stream, and a later stream may get its address.
    Synchronize();
  } catch (const std::exception&) {
    // A wait has reported it, or nobody wanted the results.
  }
  gpu::DestroyStream(stream_);
}

void GpuLane::Run(const Task& task, const Engine::Function& enqueue) {
  if (stream_ == nullptr) stream_ = gpu::CreateStream(ctx_.id, lane_ != Lane::kCompute);
  gpu::SetDevice(ctx_.id);
  for (const auto& event : ConflictsOf(task)) {
    if (event->stream() != stream_) event->MakeWait(stream_);
  }
  std::exception_ptr error;
  try {
    enqueue({.ctx = ctx_, .stream = stream_});
  } catch (...) {
    error = std::current_exception();  // Some of its work may be on the stream all the same.
  }
  try {
    Record(task);
    if (lane_ == Lane::kCopy || lane_ == Lane::kDownload) Synchronize();
  } catch (...) {
    if (!error) throw;
  }
  if (error) std::rethrow_exception(error);
}

void GpuLane::Record(const Task& task) {
  gpu::SetDevice(ctx_.id);
  const auto event = std::make_shared<const gpu::Event>(ctx_.id, stream_);
  any_gpu_work = true;
  {
    const std::lock_guard lock(mutex_);
    last_ = event;
  }
  const std::lock_guard lock(unfinished_mutex);
  for (const Var& var : task.reads) {
    Events& reads = UnfinishedOf(var).reads;
    std::erase_if(reads, [this](const auto& earlier) { return earlier->stream() == stream_; });
    reads.push_back(event);
  }
  for (const Var& var : task.writes) UnfinishedOf(var) = {.write = event};
}

void GpuLane::Synchronize() const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const gpu::Event> last = last_;
  lock.unlock();
  if (last) Await(*last);
}

void AwaitGpuWork(const Task& task) {
  if (!any_gpu_work) return;
  for (const auto& event : ConflictsOf(task)) Await(*event);
}

void AwaitGpuWork(const UnfinishedWork& work) {
  if (work.write) work.write->Synchronize();
  for (const auto& event : work.reads) event->Synchronize();
}

}  // namespace shoal
