#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace shoal {

// While it lives, this thread's long waits call `check` several times a second, holding no lock. A
// wait gives up with what that throws, and the work that it waited for goes on. Later waits, as in
// destructors, are left alone. A null `check` shields waits from an outer scope.
class InterruptScope {
 public:
  using Check = void (*)();

  explicit InterruptScope(Check check);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  // Whether this thread's waits may give up.
  static bool IsActive();

  // As changed.wait(lock, ready). The lock is released if it throws.
  template <class Ready>
  static void Wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                   Ready ready) {
    if (!IsActive()) return changed.wait(lock, ready);
    while (!ready()) WaitOrCheck(changed, lock);
  }

 private:
  static void WaitOrCheck(std::condition_variable& changed, std::unique_lock<std::mutex>& lock);

  Check check_;
  InterruptScope* outer_;
  std::chrono::steady_clock::time_point next_check_;  // Short waits add up to it too.
};

}  // namespace shoal
