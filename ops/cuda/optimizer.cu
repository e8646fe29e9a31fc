#include "ops/cuda/warp_rows.cuh"
#include "ops/optimizer_kernels.h"

namespace shoal {
namespace {

constexpr int kThreadElements = 8;
constexpr int kBlockElements = kThreadElements * gpu::kBlockThreads;
static_assert(kBlockElements == kNormBlockElements);

// The table travels as the kernel's argument, so nothing is uploaded or kept alive. A launch takes
// longer the larger its arguments are, and CUDA allows 32 KiB.
constexpr int kFewWeights = 32;
constexpr int kManyWeights = 576;

struct Weight {
  float* values;
  const float* gradient;
  float* states;
  int64_t size;
  Rates rates;
  int64_t first_block;
};

template <int Capacity>
struct Table {
  Weight weights[Capacity];
  int count;
  int64_t first_update;
  int64_t blocks;

  // The last weight that starts no later, which passes over the empty ones.
  __device__ int FindWeight(int64_t block) const {
    int low = 0;
    for (int high = count; high - low > 1;) {
      const int middle = (low + high) / 2;
      if (weights[middle].first_block <= block) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

template <class Rule, int Capacity>
__global__ void __launch_bounds__(gpu::kBlockThreads)
    UpdateKernel(Rule rule, Norms norms, const __grid_constant__ Table<Capacity> table) {
  const int index = table.FindWeight(blockIdx.x);
  Weight weight = table.weights[index];
  const int64_t first = (blockIdx.x - weight.first_block) * kBlockElements + threadIdx.x;

  // All loads come before the first store, so that they are in flight together.
  float values[kThreadElements] = {};
  float gradients[kThreadElements] = {};
  float states[kThreadElements][Rule::kStates + 1] = {};
#pragma unroll
  for (int k = 0; k < kThreadElements; ++k) {
    const int64_t i = first + k * gpu::kBlockThreads;
    if (i >= weight.size) continue;
    values[k] = weight.values[i];
    gradients[k] = weight.gradient[i];
    for (int s = 0; s != Rule::kStates; ++s) states[k][s] = weight.states[s * weight.size + i];
  }
  norms.Scale(table.first_update + index, rule, weight.rates);
#pragma unroll
  for (int k = 0; k < kThreadElements; ++k) {
    const int64_t i = first + k * gpu::kBlockThreads;
    if (i >= weight.size) continue;
    rule(weight.rates, gradients[k], values[k], states[k]);
    weight.values[i] = values[k];
    for (int s = 0; s != Rule::kStates; ++s) weight.states[s * weight.size + i] = states[k][s];
  }
}

// Sums take a warp each, and so need neither shared memory nor atomics.
__device__ Squares SumOverWarp(Squares sum) {
  return {gpu::SumOfRow(sum.values), gpu::SumOfRow(sum.step)};
}

__device__ Squares SumTerms(const Squares* terms, int64_t count) {
  Squares sum{};
#pragma unroll 8
  for (int64_t i = threadIdx.x; i < count; i += gpu::kWarpThreads) sum += terms[i];
  return SumOverWarp(sum);
}

template <class Square, int Capacity>
__global__ void __launch_bounds__(gpu::kWarpThreads)
    SumBlocksKernel(Square square, Squares* blocks, const __grid_constant__ Table<Capacity> table) {
  const Weight weight = table.weights[table.FindWeight(blockIdx.x)];
  const int64_t begin = (blockIdx.x - weight.first_block) * kBlockElements;
  const int64_t end = weight.size < begin + kBlockElements ? weight.size : begin + kBlockElements;
  Squares sum{};
#pragma unroll 8
  for (int64_t i = begin + threadIdx.x; i < end; i += gpu::kWarpThreads) {
    sum += square(weight.rates, weight.gradient, weight.values, weight.states, weight.size, i);
  }
  sum = SumOverWarp(sum);
  if (threadIdx.x == 0) blocks[blockIdx.x] = sum;
}

template <int Capacity>
__global__ void __launch_bounds__(gpu::kWarpThreads)
    SumWeightsKernel(const Squares* blocks, Squares* sums,
                     const __grid_constant__ Table<Capacity> table) {
  const Weight& weight = table.weights[blockIdx.x];
  const Squares sum =
      SumTerms(blocks + weight.first_block, (weight.size + kBlockElements - 1) / kBlockElements);
  if (threadIdx.x == 0) sums[table.first_update + blockIdx.x] = sum;
}

__global__ void __launch_bounds__(gpu::kWarpThreads)
    SumTotalKernel(const Squares* sums, int64_t count, double* total) {
  const Squares sum = SumTerms(sums, count);
  if (threadIdx.x == 0) *total = sum.values;
}

template <int Capacity, class Use>
void FillTables(std::span<const WeightUpdate> updates, std::span<const Rates> rates,
                const Use& use) {
  for (size_t next = 0; next < updates.size();) {
    Table<Capacity> table{};
    table.first_update = static_cast<int64_t>(next);
    for (; next < updates.size() && table.count < Capacity; ++next) {
      const WeightUpdate& update = updates[next];
      table.weights[table.count++] = {update.weight, update.gradient, update.states,
                                      update.size,   rates[next],     table.blocks};
      table.blocks += DivideUp(update.size, kBlockElements);
    }
    use(table);
  }
}

template <class Use>
void ForEachTable(std::span<const WeightUpdate> updates, std::span<const Rates> rates,
                  const Use& use) {
  if (updates.size() <= kFewWeights) return FillTables<kFewWeights>(updates, rates, use);
  FillTables<kManyWeights>(updates, rates, use);
}

template <class Rule, int Capacity>
void Apply(const RunContext& run, const Rule& rule, const Norms& norms,
           const Table<Capacity>& table) {
  if (table.blocks == 0) return;
  gpu::Launch(run, UpdateKernel<Rule, Capacity>, static_cast<unsigned>(table.blocks),
              gpu::kBlockThreads, rule, norms, table);
}

template <class Square, int Capacity>
void Sum(const RunContext& run, const Square& square, Squares* blocks, Squares* sums,
         const Table<Capacity>& table) {
  if (table.blocks > 0) {
    gpu::Launch(run, SumBlocksKernel<Square, Capacity>, static_cast<unsigned>(table.blocks),
                gpu::kWarpThreads, square, blocks, table);
  }
  gpu::Launch(run, SumWeightsKernel<Capacity>, static_cast<unsigned>(table.count),
              gpu::kWarpThreads, blocks, sums, table);
}

}  // namespace

void ApplyRuleGpu(const RunContext& run, const UpdateRule& rule,
                  std::span<const WeightUpdate> updates, std::span<const Rates> rates,
                  const Norms& norms) {
  ForEachTable(updates, rates, [&](const auto& table) {
    std::visit([&](const auto& chosen) { Apply(run, chosen, norms, table); }, rule);
  });
}

void MeasureGpu(const RunContext& run, const Measure& measure,
                std::span<const WeightUpdate> updates, std::span<const Rates> rates,
                Squares* scratch, double* total) {
  Squares* blocks = scratch + updates.size();
  ForEachTable(updates, rates, [&](const auto& table) {
    std::visit([&](const auto& square) { Sum(run, square, blocks, scratch, table); }, measure);
  });
  if (total == nullptr) return;
  gpu::Launch(run, SumTotalKernel, 1, gpu::kWarpThreads, scratch,
              static_cast<int64_t>(updates.size()), total);
}

}  // namespace shoal
