#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include <shoal/engine/error.h>

namespace shoal::test {

// Matches a callable that throws an Error whose message holds every one of `parts`.
template <class... Parts>
auto FailsWith(const Parts&... parts) {
  return testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr(parts)...));
}

// A real MXNet file from the folder beside the checkout. Tests skip when it does not exist.
inline std::filesystem::path SharedData(const std::filesystem::path& name) {
  const char* folder = std::getenv("SHOAL_TEST_DATA");
  return std::filesystem::path(folder != nullptr ? folder : "../shared/data") / name;
}

}  // namespace shoal::test
