#pragma once

#include <shoal/engine/error.h>

namespace shoal {

// A wrong call: flags that are missing, out of range or at odds. The command exits with 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

template <class... Parts>
void RequireUsage(bool condition, const Parts&... parts) {
  if (!condition) throw UsageError(StrCat(parts...));
}

}  // namespace shoal
