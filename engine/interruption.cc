#include "engine/interruption.h"

#include <utility>

namespace shoal {
namespace {

constexpr std::chrono::milliseconds kCheckPeriod{50};

thread_local InterruptScope* innermost = nullptr;

}  // namespace

InterruptScope::InterruptScope(Check check)
    : check_(check),
      outer_(std::exchange(innermost, this)),
      next_check_(std::chrono::steady_clock::now() + kCheckPeriod) {}

InterruptScope::~InterruptScope() { innermost = outer_; }

bool InterruptScope::IsActive() { return innermost != nullptr && innermost->check_ != nullptr; }

void InterruptScope::WaitOrCheck(std::condition_variable& changed,
                                 std::unique_lock<std::mutex>& lock) {
  InterruptScope& scope = *innermost;
  if (changed.wait_until(lock, scope.next_check_) == std::cv_status::no_timeout) return;
  lock.unlock();
  const Check check = std::exchange(scope.check_, nullptr);  // It stays null if the check throws.
  check();
  scope.check_ = check;
  scope.next_check_ = std::chrono::steady_clock::now() + kCheckPeriod;
  lock.lock();
}

}  // namespace shoal
