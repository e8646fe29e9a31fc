#pragma once

#include <cstdint>

#include <shoal/ops/operator.h>

#include "ops/families.h"
#include "ops/parallel.h"
#include "ops/registry.h"

// What most CPU kernels share.

namespace shoal {

// Throws unless every input is float32.
void RequireFloat32(const OperatorSetup& setup);

// Does nothing if the two are the same memory.
void CopyBytes(const void* source, void* target, int64_t bytes);
void ZeroBytes(void* target, int64_t bytes);

// Puts value(i) into each element of `result`, as its request says.
template <class Value>
void StoreElements(const Tensor& result, const Value& value) {
  float* out = result.data();
  if (result.request == OpRequest::kAdd) {
    ParallelElements(result.size(), [=](int64_t i) { out[i] += value(i); });
  } else if (result.wanted()) {
    ParallelElements(result.size(), [=](int64_t i) { out[i] = value(i); });
  }
}

}  // namespace shoal
