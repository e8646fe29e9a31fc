#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace shoal {

// Bad input, or a failure outside the program. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Parts>
std::string StrCat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(const Parts&... parts) {
  throw Error(StrCat(parts...));
}

template <class... Parts>
void Require(bool condition, const Parts&... parts) {
  if (!condition) Fail(parts...);
}

}  // namespace shoal
