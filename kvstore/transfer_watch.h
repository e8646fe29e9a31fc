#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include <shoal/engine/engine.h>

namespace shoal {

// Waits for transfers in a thread of its own. The engine skips one whose array could not be
// computed, and the other worker would never know; nor would this one, while it waits for that one.
class TransferWatch {
 public:
  // `on_failure` gets the first cause, on that thread.
  explicit TransferWatch(std::function<void(const std::string&)> on_failure);
  // Blocks until all transfers have ended.
  ~TransferWatch();

  // `ended` is what the transfer's task writes, and no other.
  void Add(Engine& engine, Var ended);
  // Blocks until all transfers have ended, and throws if one has failed.
  void Drain();

 private:
  void Run();

  std::function<void(const std::string&)> on_failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<Engine*, Var>> pending_;
  std::exception_ptr failure_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace shoal
