#include <shoal/graph/autograd.h>
#include <shoal/graph/deferred.h>
#include <shoal/graph/imperative.h>

#include "graph/autograd_record.h"
#include "graph/call.h"
#include "graph/deferred_record.h"
#include "graph/sparse_call.h"

namespace shoal {
namespace {

std::vector<NDArray> Dispatch(const CallRequest& request) {
  return NamingCall(request.type, request.options.name, [&] {
    for (size_t i = 0; i < request.inputs.size(); ++i) {
      Require(!request.inputs[i].is_null(), "input ", i, " is a null array");
    }
    if (IsSparseCall(request)) return std::vector{RunSparseCall(request)};
    if (!deferred::IsDeferring()) {
      return autograd::IsRecording() ? RunRecordedCall(request) : RunPlainCall(request);
    }
    Require(!autograd::IsRecording(),
            "a call cannot be deferred while autograd records; pause one of the two");
    return DeferCall(request);
  });
}

}  // namespace

std::vector<NDArray> InvokeAll(const std::string& op, const std::vector<NDArray>& inputs,
                               const Attributes& settings, const CallOptions& options) {
  return Dispatch({op, inputs, settings, options});
}

NDArray Invoke(const std::string& op, const std::vector<NDArray>& inputs,
               const Attributes& settings, const CallOptions& options) {
  return std::move(Dispatch({op, inputs, settings, options, /*single_output=*/true}).front());
}

}  // namespace shoal
