#pragma once

#include <shoal/engine/error.h>

namespace shoal {

// This process fails only because another one did. The message gives the job's first cause.
class PeerError : public Error {
 public:
  using Error::Error;
};

}  // namespace shoal
