#pragma once

#include <bit>

#include "ops/cuda/channel_layout.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/packs.cuh"

// Passes over a tensor in which a thread keeps to one pack of channels, and so keeps what it knows
// of them in registers. A pass is a class with these members:
//
//   static constexpr int kWidth;                The channels in a pack.
//   Constants Prepare(int64_t channel) const;   Once, with the first of them.
//   Values Read(int64_t offset) const;          All the loads for one pack.
//   void Use(int64_t offset, const Values&, const Constants&[, ChannelSums<kWidth>&]) const;

namespace shoal::gpu {

template <int Width>
struct ChannelSums {
  float first[Width] = {};
  float second[Width] = {};
};

// A block's x runs over packs of channels, and its y over their values. The grid divides both.
struct ChannelGrid {
  // Enough loads in flight to keep the memory busy.
  static constexpr int kReadsAhead = 4;

  ChannelGrid(const ChannelLayout& layout, int width, int device) {
    const auto packs = static_cast<uint64_t>(layout.lanes() / width);
    threads.x = static_cast<unsigned>(std::min<uint64_t>(std::bit_ceil(packs), kWarpThreads));
    threads.y = kBlockThreads / threads.x;
    blocks.x = static_cast<unsigned>(DivideUp(layout.channels / width, threads.x));
    const int64_t useful = DivideUp(layout.values_per_channel(), threads.y * kReadsAhead);
    const int64_t filling = std::max<int64_t>(1, 4 * CountMultiprocessors(device) / blocks.x);
    blocks.y = static_cast<unsigned>(std::min(useful, filling));
  }

  dim3 blocks;
  dim3 threads;
};

template <bool Backwards, class Pass, class... Sums>
__device__ void WalkChannel(const ChannelLayout& layout, const Pass& pass, int64_t channel,
                            Sums&... sums) {
  constexpr int kAhead = ChannelGrid::kReadsAhead;
  const int64_t count = layout.values_per_channel();
  const int64_t stride = int64_t{gridDim.y} * blockDim.y;
  const auto offset = [&](int64_t n) {
    if (Backwards) n = count - 1 - n;
    return Pass::kWidth > 1 ? n * layout.channels + channel : layout.Offset(channel, n);
  };
  const auto constants = pass.Prepare(channel);
  int64_t n = int64_t{blockIdx.y} * blockDim.y + threadIdx.y;
  for (; n + (kAhead - 1) * stride < count; n += kAhead * stride) {
    decltype(pass.Read(0)) values[kAhead];
#pragma unroll
    for (int k = 0; k < kAhead; ++k) values[k] = pass.Read(offset(n + k * stride));
#pragma unroll
    for (int k = 0; k < kAhead; ++k)
      pass.Use(offset(n + k * stride), values[k], constants, sums...);
  }
  for (; n < count; n += stride) pass.Use(offset(n), pass.Read(offset(n)), constants, sums...);
}

template <class Pass>
__global__ void __launch_bounds__(kBlockThreads, 2) VisitKernel(ChannelLayout layout, Pass pass) {
  const int64_t channel = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * Pass::kWidth;
  if (channel < layout.channels) WalkChannel<false>(layout, pass, channel);
}

// It walks from the end, which the kernel before has left in the L2 cache, and leaves the start
// there for the next.
template <class Pass>
__global__ void __launch_bounds__(kBlockThreads, 2)
    PartialSumKernel(ChannelLayout layout, Pass pass, float2* partial) {
  constexpr int kWidth = Pass::kWidth;
  __shared__ float2 shared[kWidth][kBlockThreads];
  const int64_t channel = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * kWidth;
  ChannelSums<kWidth> sums;
  if (channel < layout.channels) WalkChannel<true>(layout, pass, channel, sums);

  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    if (threadIdx.y >= half && threadIdx.y < 2 * half) {
      for (int lane = 0; lane < kWidth; ++lane) {
        shared[lane][thread] = {sums.first[lane], sums.second[lane]};
      }
    }
    __syncthreads();
    if (threadIdx.y >= half) continue;
    for (int lane = 0; lane < kWidth; ++lane) {
      const float2 other = shared[lane][thread + half * blockDim.x];
      sums.first[lane] += other.x;
      sums.second[lane] += other.y;
    }
  }
  if (threadIdx.y != 0 || channel >= layout.channels) return;
  for (int lane = 0; lane < kWidth; ++lane) {
    partial[blockIdx.y * layout.channels + channel + lane] = {sums.first[lane], sums.second[lane]};
  }
}

inline constexpr int kTotalChannels = 8;
inline constexpr int kTotalRows = kBlockThreads / kTotalChannels;

template <class Finish>
__global__ void __launch_bounds__(kBlockThreads)
    TotalKernel(int64_t channels, unsigned parts, const float2* partial, Finish finish) {
  __shared__ double2 shared[kTotalRows][kTotalChannels];
  const int64_t channel = int64_t{blockIdx.x} * kTotalChannels + threadIdx.x;
  double2 total = {0, 0};
  for (unsigned part = threadIdx.y; part < parts && channel < channels; part += kTotalRows) {
    const float2 sums = partial[part * channels + channel];
    total = {total.x + sums.x, total.y + sums.y};
  }
  shared[threadIdx.y][threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.y != 0 || channel >= channels) return;
  for (int row = 1; row < kTotalRows; ++row) {
    total = {total.x + shared[row][threadIdx.x].x, total.y + shared[row][threadIdx.x].y};
  }
  finish(channel, total.x, total.y);
}

template <class Pass>
void VisitChannels(const RunContext& run, const ChannelLayout& layout, const Pass& pass) {
  const ChannelGrid grid(layout, Pass::kWidth, run.ctx.id);
  Launch(run, VisitKernel<Pass>, grid.blocks, grid.threads, layout, pass);
}

// Calls finish(channel, first, second) with the totals of what the pass has added to its sums. They
// are added in a fixed order. `workspace` has layout.SumWorkspaceBytes().
template <class Pass, class Finish>
void SumChannels(const RunContext& run, const ChannelLayout& layout, const Pass& pass,
                 const Finish& finish, void* workspace) {
  const ChannelGrid grid(layout, Pass::kWidth, run.ctx.id);
  auto* partial = static_cast<float2*>(workspace);
  Launch(run, PartialSumKernel<Pass>, grid.blocks, grid.threads, layout, pass, partial);
  Launch(run, TotalKernel<Finish>, static_cast<unsigned>(DivideUp(layout.channels, kTotalChannels)),
         {kTotalChannels, kTotalRows}, layout.channels, grid.blocks.y, partial, finish);
}

}  // namespace shoal::gpu
