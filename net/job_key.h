#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shoal {

// The secret that all processes of a job share. No error message shows any part of it.
class JobKey {
 public:
  using Bytes = std::array<uint8_t, 32>;

  static JobKey Generate();
  // The inverse of Text, ignoring space around it. Throws, saying what is wrong.
  static JobKey Parse(std::string_view text);
  // Throws unless `path` is a regular file that holds a key and is closed to other users.
  static JobKey Read(const std::string& path);
  // From the file that SHOAL_KEY_FILE names. Empty if that is not set.
  static std::optional<JobKey> FromEnvironment();

  // One line, without its end: "shoal-key-1:" and 64 hexadecimal digits.
  std::string Text() const;
  // A secret for one purpose, which reveals neither the key nor the secret of another purpose.
  Bytes Derive(std::string_view purpose) const;

 private:
  JobKey();

  Bytes bytes_{};
};

}  // namespace shoal
