#pragma once

#include <gtest/gtest.h>

#include <shoal/engine/error.h>

#include "engine/gpu.h"

namespace shoal::test {

// Why there are not that many GPUs, or nothing if there are.
inline std::string WhyNoGpus(int count) {
  try {
    gpu::RequireDevice(count - 1);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

// A fixture that skips its tests, with the reason, on a machine with fewer GPUs.
template <int Count = 1, class Base = testing::Test>
class NeedsGpus : public Base {
 protected:
  void SetUp() override {
    if (const std::string reason = WhyNoGpus(Count); !reason.empty()) GTEST_SKIP() << reason;
    Base::SetUp();
  }
};

}  // namespace shoal::test
