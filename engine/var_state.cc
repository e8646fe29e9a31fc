#include "engine/var_state.h"

#include <algorithm>
#include <utility>

namespace shoal {

Var::Var() : state_(std::make_shared<VarState>()) {}

std::shared_ptr<Failure> FailureLog::Add(std::exception_ptr error) {
  // Only the first is ever reported; a few more are kept in case waits throw the ones before.
  constexpr size_t kMostKept = 64;
  auto failure = std::make_shared<Failure>(Failure{std::move(error)});
  unthrown_.remove_if([](const auto& earlier) { return earlier->thrown_at.has_value(); });
  if (unthrown_.size() < kMostKept) unthrown_.push_back(failure);
  return failure;
}

std::exception_ptr FailureLog::TakeFirstUnthrown(uint64_t sequence) {
  std::exception_ptr first;
  for (const auto& failure : std::exchange(unthrown_, {})) {
    if (failure->thrown_at) continue;
    failure->thrown_at = sequence;
    if (!first) first = failure->error;
  }
  return first;
}

std::shared_ptr<Failure> InheritedFailure(const Task& task, uint64_t sequence) {
  for (const Var& var : task.reads) {
    const VarState& state = *VarState::Of(var);
    if (!state.failure) continue;
    const bool caller_knew = state.failure->thrown_at.value_or(UINT64_MAX) <= sequence;
    if (!(state.stale_only && caller_knew)) return state.failure;
  }
  return nullptr;
}

void RecordOutcome(const Task& task, const std::shared_ptr<Failure>& failure) {
  for (const Var& var : task.writes) {
    VarState& state = *VarState::Of(var);
    state.stale_only = failure && (!state.failure || state.stale_only) &&
                       std::find(task.reads.begin(), task.reads.end(), var) != task.reads.end();
    state.failure = failure;
  }
}

}  // namespace shoal
