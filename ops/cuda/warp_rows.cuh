#pragma once

#include "ops/cuda/launch.cuh"

// For kernels whose blocks are kWarpThreads by kWarpRows, with a warp on each row of values.

namespace shoal::gpu {

inline constexpr int kWarpRows = kBlockThreads / kWarpThreads;

// Every thread of the warp must call these, and gets the same bits.

template <class T>
__device__ T SumOfRow(T value) {
  for (int gap = kWarpThreads / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(~0U, value, gap);
  return value;
}

__device__ inline float LargestOfRow(float value) {
  for (int gap = kWarpThreads / 2; gap > 0; gap /= 2) {
    value = fmaxf(value, __shfl_xor_sync(~0U, value, gap));
  }
  return value;
}

template <class Body>
__global__ void __launch_bounds__(kBlockThreads) WarpRowsKernel(int64_t rows, Body body) {
  const int64_t stride = int64_t{gridDim.x} * kWarpRows;
  for (int64_t row = int64_t{blockIdx.x} * kWarpRows + threadIdx.y; row < rows; row += stride) {
    body(row);
  }
}

// Calls body(row) on all the threads of one warp, for each row.
template <class Body>
void GiveEachRowAWarp(const RunContext& run, int64_t rows, const Body& body) {
  Launch(run, WarpRowsKernel<Body>, LimitBlocks(run, DivideUp(rows, kWarpRows)),
         {kWarpThreads, kWarpRows}, rows, body);
}

}  // namespace shoal::gpu
