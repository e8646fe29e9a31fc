#pragma once

#include <cstdlib>

#include "support/jobs.h"

namespace shoal::test {

// A fixture whose tests run in an empty folder, and skip without MXNet.
class WithMxnet : public InScratchFolder {
 protected:
  void SetUp() override {
    if (std::getenv("SHOAL_MXNET_PYTHON") != nullptr) return;
    GTEST_SKIP() << "SHOAL_MXNET_PYTHON does not name a Python with mxnet; ./check sets it";
  }

  // Runs a script of this folder, which writes MXNet's results into the current one.
  static void RunScript(const std::string& script, const Words& arguments = {}) {
    const std::string path = StrCat(SHOAL_PARITY_FOLDER, "/", script);
    Succeed(Words{std::getenv("SHOAL_MXNET_PYTHON"), "-B", path} + arguments);
  }
};

}  // namespace shoal::test
