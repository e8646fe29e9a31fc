#pragma once

#include <cstdint>
#include <span>

#include <shoal/engine/dtype.h>
#include <shoal/engine/engine.h>

namespace shoal {

// total = ((terms[0] + terms[1]) + terms[2]) + ..., element by element, in memory of `run.ctx`.
// `total` may be terms[0]. Throws for a type that cannot be summed.
void SumInOrder(const RunContext& run, DType dtype, int64_t size,
                std::span<const void* const> terms, void* total);

// Whether SumInOrder takes two or more terms of this type. One term of any type is copied.
bool CanSum(DType dtype);

// For SumInOrder, with two or more terms of a type that CanSum.
void SumInOrderGpu(const RunContext& run, DType dtype, int64_t size,
                   std::span<const void* const> terms, void* total);

}  // namespace shoal
