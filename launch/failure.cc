#include "launch/failure.h"

#include <new>

#include "net/peer_error.h"
#include "worker/usage_error.h"

namespace shoal::launch {
namespace {

int Report(Notice::Kind kind, const char* message, int exit_status) {
  Notice{kind, message}.Print();
  return exit_status;
}

}  // namespace

int ReportingFailure(const std::function<int()>& body) {
  try {
    return body();
  } catch (const UsageError& error) {
    return Report(Notice::Kind::kError, error.what(), kExitWrongCall);
  } catch (const PeerError& error) {
    return Report(Notice::Kind::kStopped, error.what(), kExitFailure);
  } catch (const std::bad_alloc&) {
    return Report(Notice::Kind::kError, "out of memory", kExitFailure);
  } catch (const std::exception& error) {
    return Report(Notice::Kind::kError, error.what(), kExitFailure);
  }
}

}  // namespace shoal::launch
