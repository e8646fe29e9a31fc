#include <cfloat>

#include "ops/causal_attention.h"
#include "ops/cuda/cudnn_attention.h"
#include "ops/cuda/gpu_kernel.h"
#include "ops/cuda/packs.cuh"
#include "ops/cuda/warp_rows.cuh"
#include "ops/workspace.h"

// Our kernels, for what cuDNN does not take. A block owns a tile of tokens and walks the tiles of
// the other tokens that they meet, so every sum has one writer and a fixed order. A thread holds
// the scores of kMine own tokens against the other token threadIdx.x.

namespace shoal {
namespace {

using gpu::CudnnAttention;
using gpu::kBlockThreads;
using enum CausalAttentionParams::Output;

constexpr int kTile = gpu::kWarpThreads;
constexpr int kMine = kTile / gpu::kWarpRows;
// A block sums up this many tiles of a head's columns, and the grid's y covers the rest.
constexpr int kColumnTiles = 4;

// The extra column keeps the rows in different banks.
using SharedTile = float[kTile][kTile + 1];
struct SharedTiles {
  SharedTile own;
  SharedTile other;
};

enum DataPart { kQueries, kKeys, kValues };
enum class Result { kOutput, kQueryGradient, kKeyGradient, kValueGradient };

// One head's vectors for consecutive tokens.
template <class T>
struct Vectors {
  T* first;
  int64_t stride;
};

template <class T>
struct AttentionArrays {
  AttentionSizes sizes;
  const T* data;
  T* output;
  float* log_sums;
  const T* output_grad = nullptr;
  T* data_grad = nullptr;
  float* mean_slopes = nullptr;  // For each query, the output's product with its gradient.

  // `all` is the data or its gradient.
  template <class U>
  __device__ Vectors<U> Part(U* all, int64_t sequence, DataPart part) const {
    return {all + sizes.QueryAt(sequence, 0) + part * sizes.width, 3 * sizes.width};
  }
  template <class U>
  __device__ Vectors<U> Attended(U* all, int64_t sequence) const {
    return {all + sizes.OutputAt(sequence, 0), sizes.width};
  }
};

struct Place {
  __device__ explicit Place(const AttentionSizes& sizes)
      : sequence(blockIdx.x / DivideUp(sizes.time, kTile)),
        first_own(blockIdx.x % DivideUp(sizes.time, kTile) * kTile) {}

  __device__ static int RowOf(int mine) { return threadIdx.y * kMine + mine; }

  int64_t sequence;
  int64_t first_own;
};

// Fills what lies beyond the sequence or the head with 0.
template <class T>
__device__ void LoadTile(const AttentionSizes& sizes, Vectors<const T> vectors, int64_t first_token,
                         int64_t first_column, SharedTile& tile) {
  const int64_t column = first_column + threadIdx.x;
  for (int mine = 0; mine < kMine; ++mine) {
    const int64_t token = first_token + Place::RowOf(mine);
    const bool exists = token < sizes.time && column < sizes.head_size;
    tile[Place::RowOf(mine)][threadIdx.x] =
        exists ? static_cast<float>(vectors.first[token * vectors.stride + column]) : 0;
  }
}

template <class T>
__device__ void MultiplyTiles(const AttentionSizes& sizes, Vectors<const T> own, int64_t first_own,
                              Vectors<const T> other, int64_t first_other, SharedTiles& shared,
                              float (&products)[kMine]) {
  for (float& product : products) product = 0;
  for (int64_t column = 0; column < sizes.head_size; column += kTile) {
    LoadTile(sizes, own, first_own, column, shared.own);
    LoadTile(sizes, other, first_other, column, shared.other);
    __syncthreads();
    for (int k = 0; k < kTile; ++k) {
      const float factor = shared.other[threadIdx.x][k];
      for (int mine = 0; mine < kMine; ++mine) {
        products[mine] += shared.own[Place::RowOf(mine)][k] * factor;
      }
    }
    __syncthreads();
  }
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads) LogSumKernel(AttentionArrays<T> x) {
  __shared__ SharedTiles shared;
  const Place place(x.sizes);
  float largest[kMine];
  float sums[kMine] = {};
  for (float& value : largest) value = -FLT_MAX;
  for (int64_t first_key = 0; first_key <= place.first_own; first_key += kTile) {
    float products[kMine];
    MultiplyTiles(x.sizes, x.Part(x.data, place.sequence, kQueries), place.first_own,
                  x.Part(x.data, place.sequence, kKeys), first_key, shared, products);
    for (int mine = 0; mine < kMine; ++mine) {
      if (first_key + threadIdx.x > place.first_own + Place::RowOf(mine)) continue;
      const float score = products[mine] * x.sizes.scale;
      const float raised = fmaxf(largest[mine], score);
      sums[mine] = sums[mine] * expf(largest[mine] - raised) + expf(score - raised);
      largest[mine] = raised;
    }
  }
  for (int mine = 0; mine < kMine; ++mine) {
    const float top = gpu::LargestOfRow(largest[mine]);
    const float sum = gpu::SumOfRow(sums[mine] * expf(largest[mine] - top));
    const int64_t query = place.first_own + Place::RowOf(mine);
    if (threadIdx.x == 0 && query < x.sizes.time) {
      x.log_sums[place.sequence * x.sizes.time + query] = top + logf(sum);
    }
  }
}

template <class T>
struct MeanSlope {
  AttentionArrays<T> x;

  __device__ void operator()(int64_t row) const {
    const int64_t start = x.sizes.OutputAt(row / x.sizes.time, row % x.sizes.time);
    float sum = 0;
    for (int64_t i = start + threadIdx.x; i < start + x.sizes.head_size; i += kTile) {
      sum += static_cast<float>(x.output[i]) * static_cast<float>(x.output_grad[i]);
    }
    sum = gpu::SumOfRow(sum);
    if (threadIdx.x == 0) x.mean_slopes[row] = sum;
  }
};

template <Result Wanted>
constexpr bool kOwnsQueries = Wanted == Result::kOutput || Wanted == Result::kQueryGradient;

// Leaves in shared.own what each other token counts for in each own token's result: its attention
// weight, or the gradient of the product that gave that.
template <Result Wanted, class T>
__device__ void Weigh(const AttentionArrays<T>& x, const Place& place, int64_t first_other,
                      SharedTiles& shared) {
  constexpr bool kByQuery = kOwnsQueries<Wanted>;
  constexpr bool kOfScores = Wanted == Result::kQueryGradient || Wanted == Result::kKeyGradient;
  const auto multiply = [&](Vectors<const T> of_query, Vectors<const T> of_key,
                            float(&out)[kMine]) {
    MultiplyTiles(x.sizes, kByQuery ? of_query : of_key, place.first_own,
                  kByQuery ? of_key : of_query, first_other, shared, out);
  };
  float products[kMine];
  float slopes[kMine] = {};
  multiply(x.Part(x.data, place.sequence, kQueries), x.Part(x.data, place.sequence, kKeys),
           products);
  if constexpr (kOfScores) {
    multiply(x.Attended(x.output_grad, place.sequence), x.Part(x.data, place.sequence, kValues),
             slopes);
  }
  for (int mine = 0; mine < kMine; ++mine) {
    const int64_t own = place.first_own + Place::RowOf(mine);
    const int64_t other = first_other + threadIdx.x;
    const int64_t query = kByQuery ? own : other;
    float weight = 0;
    if ((kByQuery ? other : own) <= query && query < x.sizes.time) {
      const int64_t row = place.sequence * x.sizes.time + query;
      weight = expf(products[mine] * x.sizes.scale - x.log_sums[row]);
      if (kOfScores) weight *= (slopes[mine] - x.mean_slopes[row]) * x.sizes.scale;
    }
    shared.own[Place::RowOf(mine)][threadIdx.x] = weight;
  }
}

template <Result Wanted, class T>
__device__ Vectors<const T> TermsOf(const AttentionArrays<T>& x, int64_t sequence) {
  if (Wanted == Result::kValueGradient) return x.Attended(x.output_grad, sequence);
  if (Wanted == Result::kOutput) return x.Part(x.data, sequence, kValues);
  return x.Part(x.data, sequence, Wanted == Result::kQueryGradient ? kKeys : kQueries);
}

template <Result Wanted, class T>
__device__ Vectors<T> TargetOf(const AttentionArrays<T>& x, int64_t sequence) {
  if (Wanted == Result::kOutput) return x.Attended(x.output, sequence);
  if (Wanted == Result::kValueGradient) return x.Part(x.data_grad, sequence, kValues);
  return x.Part(x.data_grad, sequence, Wanted == Result::kQueryGradient ? kQueries : kKeys);
}

template <Result Wanted, class T>
__global__ void __launch_bounds__(kBlockThreads) WeightedSumKernel(AttentionArrays<T> x) {
  __shared__ SharedTiles shared;
  const Place place(x.sizes);
  const int64_t first_column = int64_t{blockIdx.y} * kColumnTiles * kTile;
  const int64_t begin = kOwnsQueries<Wanted> ? 0 : place.first_own;
  const int64_t end = kOwnsQueries<Wanted> ? place.first_own + 1 : x.sizes.time;
  float sums[kColumnTiles][kMine] = {};
  for (int64_t first_other = begin; first_other < end; first_other += kTile) {
    Weigh<Wanted>(x, place, first_other, shared);
#pragma unroll
    for (int tile = 0; tile < kColumnTiles; ++tile) {
      if (first_column + tile * kTile >= x.sizes.head_size) break;
      LoadTile(x.sizes, TermsOf<Wanted>(x, place.sequence), first_other,
               first_column + tile * kTile, shared.other);
      __syncthreads();
      for (int other = 0; other < kTile; ++other) {
        const float term = shared.other[other][threadIdx.x];
        for (int mine = 0; mine < kMine; ++mine) {
          sums[tile][mine] += shared.own[Place::RowOf(mine)][other] * term;
        }
      }
      __syncthreads();
    }
  }
  const Vectors<T> target = TargetOf<Wanted>(x, place.sequence);
#pragma unroll
  for (int tile = 0; tile < kColumnTiles; ++tile) {
    const int64_t column = first_column + tile * kTile + threadIdx.x;
    for (int mine = 0; mine < kMine; ++mine) {
      const int64_t token = place.first_own + Place::RowOf(mine);
      if (token >= x.sizes.time || column >= x.sizes.head_size) continue;
      target.first[token * target.stride + column] = static_cast<T>(sums[tile][mine]);
    }
  }
}

template <class T>
void LaunchTiles(const RunContext& run, void (*kernel)(AttentionArrays<T>),
                 const AttentionArrays<T>& x, int64_t columns) {
  const int64_t tiles = x.sizes.sequences() * DivideUp(x.sizes.time, kTile);
  gpu::Launch(run, kernel,
              {static_cast<unsigned>(tiles),
               static_cast<unsigned>(DivideUp(columns, kColumnTiles * kTile))},
              {kTile, gpu::kWarpRows}, x);
}

class CausalAttentionGpu final : public GpuOperator {
 public:
  CausalAttentionGpu(const CausalAttentionParams& params, const OperatorSetup& setup)
      : sizes_(params, setup),
        dtype_(FloatTypeOf(setup.inputs[0])),
        forward_(
            CudnnAttention::For(setup.ctx.id, sizes_, dtype_, CudnnAttention::Pass::kForward)) {
    // cuDNN's reproducible backward pass needs a workspace of time by time.
    if (setup.needs_gradient[0] && !setup.deterministic) {
      backward_ =
          CudnnAttention::For(setup.ctx.id, sizes_, dtype_, CudnnAttention::Pass::kBackward);
    }
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const Tensor& data = args.inputs[0];
    const Tensor& output = args.outputs[kOutput];
    float* log_sums = args.outputs[kLogSum].data();
    if (forward_ != nullptr) {
      return forward_->Run(context.run, {data.memory, output.memory, log_sums}, context.workspace);
    }
    gpu::WithFloatType(dtype_, [&]<class T>(T) {
      const AttentionArrays<T> x{sizes_, data.data<T>(), output.data<T>(), log_sums};
      LaunchTiles(context.run, LogSumKernel<T>, x, 1);
      LaunchTiles(context.run, WeightedSumKernel<Result::kOutput, T>, x, sizes_.head_size);
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const Tensor& data = args.inputs[0];
    const Tensor& output = args.outputs[kOutput];
    const Tensor& output_grad = args.output_grads[kOutput];
    const Tensor& data_grad = args.input_grads[0];
    float* log_sums = args.outputs[kLogSum].data();
    if (backward_ != nullptr) {
      return backward_->Run(
          context.run, {data.memory, output.memory, log_sums, output_grad.memory, data_grad.memory},
          context.workspace);
    }
    gpu::WithFloatType(dtype_, [&]<class T>(T) {
      const AttentionArrays<T> x{sizes_,
                                 data.data<T>(),
                                 output.data<T>(),
                                 log_sums,
                                 output_grad.data<T>(),
                                 data_grad.data<T>(),
                                 WorkspacePart(context.workspace, 0)};
      gpu::GiveEachRowAWarp(context.run, sizes_.sequences() * sizes_.time, MeanSlope<T>{x});
      LaunchTiles(context.run, WeightedSumKernel<Result::kQueryGradient, T>, x, sizes_.head_size);
      LaunchTiles(context.run, WeightedSumKernel<Result::kKeyGradient, T>, x, sizes_.head_size);
      LaunchTiles(context.run, WeightedSumKernel<Result::kValueGradient, T>, x, sizes_.head_size);
    });
  }

  int64_t ForwardWorkspaceBytes() const override {
    return forward_ != nullptr ? forward_->workspace_bytes() : 0;
  }
  int64_t BackwardWorkspaceBytes() const override {
    if (backward_ != nullptr) return backward_->workspace_bytes();
    return sizes_.sequences() * sizes_.time * int64_t{sizeof(float)};
  }

 private:
  AttentionSizes sizes_;
  DType dtype_;
  // Null where our kernels run. Either pass of cuDNN's works with the other of ours.
  const CudnnAttention* forward_;
  const CudnnAttention* backward_ = nullptr;
};

}  // namespace

void RegisterCausalAttentionGpu(Registry& registry) {
  registry.AddKernel<CausalAttentionParams, CausalAttentionGpu>(DeviceType::kGpu);
}

}  // namespace shoal
