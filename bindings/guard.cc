#include "bindings/guard.h"

#include <cxxabi.h>
#include <mxnet/c_api.h>

#include <exception>
#include <new>

#include <shoal/engine/error.h>

#include "bindings/returned.h"
#include "ops/stray_labels.h"

namespace shoal::capi {
namespace {

[[gnu::constructor]] void BeAsLenientAsMxnet() { AllowStrayLabels(); }

std::string DescribeException() {
  try {
    throw;
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is being cancelled.
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "a callback threw something that is no std::exception";
  }
}

}  // namespace

int RecordFailure(const char* function) {
  Returned::ToThisThread().error = StrCat(function, ": ", DescribeException());
  return -1;
}

}  // namespace shoal::capi

const char* MXGetLastError() { return shoal::capi::Returned::ToThisThread().error.c_str(); }
