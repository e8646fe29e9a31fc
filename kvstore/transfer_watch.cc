#include "kvstore/transfer_watch.h"

#include <utility>

namespace shoal {

TransferWatch::TransferWatch(std::function<void(const std::string&)> on_failure)
    : on_failure_(std::move(on_failure)), thread_([this] { Run(); }) {}

TransferWatch::~TransferWatch() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void TransferWatch::Add(Engine& engine, Var ended) {
  const std::lock_guard lock(mutex_);
  pending_.emplace_back(&engine, std::move(ended));
  if (pending_.size() == 1) changed_.notify_all();
}

void TransferWatch::Drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return pending_.empty(); });
  if (failure_) std::rethrow_exception(failure_);
}

// In order: a transfer never waits for a later one.
void TransferWatch::Run() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return closing_ || !pending_.empty(); });
    if (pending_.empty()) return;
    const auto [engine, ended] = pending_.front();
    lock.unlock();
    std::exception_ptr failure;
    try {
      engine->WaitToRead(ended);
    } catch (const std::exception& error) {
      failure = std::current_exception();
      on_failure_(error.what());
    }
    lock.lock();
    if (!failure_) failure_ = failure;
    pending_.pop_front();
    if (pending_.empty()) changed_.notify_all();
  }
}

}  // namespace shoal
