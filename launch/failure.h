#pragma once

#include <functional>

#include "net/notice.h"

namespace shoal::launch {

constexpr int kExitFailure = 1;
constexpr int kExitWrongCall = 2;

// Returns what `body` returns. If it throws, prints the cause and returns the exit status for it.
int ReportingFailure(const std::function<int()>& body);

}  // namespace shoal::launch
