#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>

#include "support/scratch.h"

namespace shoal {
namespace {

class GpuEnvironment : public testing::Environment {
  void SetUp() override {
    // Otherwise float32 convolutions round to 10 bits, which would hide small errors.
    setenv("NVIDIA_TF32_OVERRIDE", "0", 1);
    setenv("SHOAL_PLAN_CACHE", (folder_.emplace() / "plans").c_str(), /*replace=*/0);
    // The simulated NCCL leaves files there, which a test's workers must be able to share.
    if (std::getenv("SHOAL_TEST_PARENT") == nullptr) setenv("TMPDIR", folder_->path().c_str(), 1);
    setenv("SHOAL_TEST_PARENT", "1", 1);
  }
  void TearDown() override { folder_.reset(); }

  std::optional<test::ScratchFolder> folder_;
};

[[maybe_unused]] const auto* const kEnvironment = AddGlobalTestEnvironment(new GpuEnvironment);

}  // namespace
}  // namespace shoal
