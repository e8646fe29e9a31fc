#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "engine/cpu_threads.h"
#include "ops/causal_attention.h"
#include "ops/cpu_kernel.h"
#include "ops/small_product.h"
#include "ops/vector_math.h"
#include "ops/workspace.h"

namespace shoal {
namespace {

using enum CausalAttentionParams::Output;

// Queries are taken this many at a time. Scores have a row for each key and a lane for each query,
// so that a softmax never sums across a vector.
constexpr int kLanes = 32;
using Lanes = std::array<float, kLanes>;

// The rows of one head in a (time, ...) matrix.
template <class Float>
struct Rows {
  Rows From(int64_t row) const { return {first + row * stride, stride}; }
  operator Rows<const float>() const { return {first, stride}; }  // NOLINT(*-explicit-constructor)

  Float* first;
  int64_t stride;
};

// The queries [begin, end) of a sequence, which see the keys [0, end).
class QueryBlock {
 public:
  QueryBlock(const AttentionSizes& sizes, int64_t begin)
      : head_size_(sizes.head_size), begin_(begin), end_(std::min(sizes.time, begin + kLanes)) {}

  int64_t queries() const { return end_ - begin_; }
  int64_t keys() const { return end_; }

  // scores[key][query] = scale * (by_key[key] . by_query[query]). `spare` has head_size rows.
  void Score(Rows<const float> by_key, Rows<const float> by_query, float scale, float* spare,
             float* scores) const {
    if (queries() < kLanes) std::fill_n(spare, head_size_ * kLanes, 0.0F);
    for (int64_t lane = 0; lane < queries(); ++lane) {
      const float* row = by_query.From(begin_ + lane).first;
      for (int64_t i = 0; i < head_size_; ++i) spare[i * kLanes + lane] = row[i] * scale;
    }
    Multiply({.rows = end_,
              .columns = kLanes,
              .depth = head_size_,
              .left = by_key.first,
              .left_row_stride = by_key.stride,
              .right = spare,
              .right_stride = kLanes,
              .result = scores,
              .result_stride = kLanes});
  }

  void HideLaterKeys(float* scores) const {
    for (int64_t key = begin_ + 1; key < end_; ++key) {
      const auto later_than = static_cast<int>(key - begin_);
      float* row = scores + key * kLanes;
#pragma omp simd
      for (int lane = 0; lane < kLanes; ++lane) {
        row[lane] = lane < later_than ? -std::numeric_limits<float>::infinity() : row[lane];
      }
    }
  }

  // Calls body(index into the scores, lane).
  template <class Body>
  void ForEachScore(const Body& body) const {
    for (int64_t key = 0; key < end_; ++key) {
#pragma omp simd
      for (int lane = 0; lane < kLanes; ++lane) body(key * kLanes + lane, lane);
    }
  }

  // by_query[query] = the sum over keys of weights[key][query] * by_key[key].
  void SumOverKeys(const float* weights, Rows<const float> by_key, Rows<float> by_query) const {
    Multiply({.rows = queries(),
              .columns = head_size_,
              .depth = end_,
              .left = weights,
              .left_row_stride = 1,
              .left_depth_stride = kLanes,
              .right = by_key.first,
              .right_stride = by_key.stride,
              .result = by_query.From(begin_).first,
              .result_stride = by_query.stride});
  }

  // by_key[key] gets the sum over queries of weights[key][query] * by_query[query].
  void SumOverQueries(const float* weights, Rows<const float> by_query, Rows<float> by_key,
                      bool add) const {
    Multiply({.rows = end_,
              .columns = head_size_,
              .depth = queries(),
              .left = weights,
              .left_row_stride = kLanes,
              .right = by_query.From(begin_).first,
              .right_stride = by_query.stride,
              .result = by_key.first,
              .result_stride = by_key.stride,
              .start = add ? by_key.first : nullptr,
              .start_stride = by_key.stride});
  }

 private:
  int64_t head_size_;
  int64_t begin_;
  int64_t end_;
};

// One sequence's part of the data, or of its gradient.
template <class Float>
struct Parts {
  Parts(const AttentionSizes& sizes, Float* data, int64_t sequence)
      : queries{data + sizes.QueryAt(sequence, 0), 3 * sizes.width},
        keys{queries.first + sizes.width, queries.stride},
        values{keys.first + sizes.width, queries.stride} {}

  Rows<Float> queries;
  Rows<Float> keys;
  Rows<Float> values;
};

void Attend(const AttentionSizes& sizes, const Parts<const float>& data, Rows<float> output,
            float* log_sums, float* scratch) {
  float* weights = scratch + sizes.head_size * kLanes;
  for (int64_t begin = 0; begin < sizes.time; begin += kLanes) {
    const QueryBlock block(sizes, begin);
    block.Score(data.keys, data.queries, sizes.scale, scratch, weights);
    block.HideLaterKeys(weights);
    Lanes largest;
    std::copy_n(weights, kLanes, largest.begin());
    block.ForEachScore([&](int64_t i, int lane) {
      largest[lane] = weights[i] > largest[lane] ? weights[i] : largest[lane];
    });
    Lanes sums{};
    block.ForEachScore([&](int64_t i, int lane) {
      weights[i] = VectorExp(weights[i] - largest[lane]);
      sums[lane] += weights[i];
    });
    block.SumOverKeys(weights, data.values, output);
    for (int64_t lane = 0; lane < block.queries(); ++lane) {
      log_sums[begin + lane] = largest[lane] + std::log(sums[lane]);
      float* row = output.From(begin + lane).first;
      const float share = 1 / sums[lane];
#pragma omp simd
      for (int64_t i = 0; i < sizes.head_size; ++i) row[i] *= share;
    }
  }
}

void Differentiate(const AttentionSizes& sizes, const Parts<const float>& data,
                   Rows<const float> output_grad, const float* log_sums, const Parts<float>& grad,
                   float* scratch) {
  float* weights = scratch + sizes.head_size * kLanes;
  float* slopes = weights + sizes.time * kLanes;
  // The last block sees every key, so it goes first and writes what the others add to.
  for (int64_t begin = (sizes.time - 1) / kLanes * kLanes; begin >= 0; begin -= kLanes) {
    const QueryBlock block(sizes, begin);
    block.Score(data.keys, data.queries, sizes.scale, scratch, weights);
    block.HideLaterKeys(weights);
    block.Score(data.values, output_grad, sizes.scale, scratch, slopes);
    Lanes log_sum{};
    std::copy_n(log_sums + begin, block.queries(), log_sum.begin());
    Lanes mean_slope{};
    block.ForEachScore([&](int64_t i, int lane) {
      weights[i] = VectorExp(weights[i] - log_sum[lane]);
      mean_slope[lane] += weights[i] * slopes[i];
    });
    block.ForEachScore(
        [&](int64_t i, int lane) { slopes[i] = weights[i] * (slopes[i] - mean_slope[lane]); });
    const bool add = block.keys() < sizes.time;
    block.SumOverQueries(weights, output_grad, grad.values, add);
    block.SumOverQueries(slopes, data.queries, grad.keys, add);
    block.SumOverKeys(slopes, data.keys, grad.queries);
  }
}

class CausalAttentionCpu final : public Operator {
 public:
  CausalAttentionCpu(const CausalAttentionParams& params, const OperatorSetup& setup)
      : sizes_(params, setup), threads_(std::min<int64_t>(CpuThreads(), sizes_.sequences())) {
    RequireFloat32(setup);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const float* data = args.inputs[0].data();
    float* output = args.outputs[kOutput].data();
    float* log_sums = args.outputs[kLogSum].data();
    ForEachSequence(context, [=, sizes = sizes_](int64_t sequence, float* scratch) {
      Attend(sizes, {sizes, data, sequence}, {output + sizes.OutputAt(sequence, 0), sizes.width},
             log_sums + sequence * sizes.time, scratch);
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const float* data = args.inputs[0].data();
    const float* output_grad = args.output_grads[kOutput].data();
    const float* log_sums = args.outputs[kLogSum].data();
    float* data_grad = args.input_grads[0].data();
    ForEachSequence(context, [=, sizes = sizes_](int64_t sequence, float* scratch) {
      Differentiate(sizes, {sizes, data, sequence},
                    {output_grad + sizes.OutputAt(sequence, 0), sizes.width},
                    log_sums + sequence * sizes.time, {sizes, data_grad, sequence}, scratch);
    });
  }

  int64_t ForwardWorkspaceBytes() const override { return threads_ * ScratchBytes(); }
  int64_t BackwardWorkspaceBytes() const override { return threads_ * ScratchBytes(); }

 private:
  int64_t ScratchBytes() const {
    return (sizes_.head_size + 2 * sizes_.time) * int64_t{sizeof(Lanes)};
  }

  template <class Body>
  void ForEachSequence(const OpContext& context, const Body& body) const {
    const int64_t count = sizes_.sequences();
    const int64_t threads = threads_;
    ParallelItems(threads, count / threads * sizes_.time * kLanes,
                  [=, workspace = context.workspace, bytes = ScratchBytes()](int64_t thread) {
                    const int64_t end = count * (thread + 1) / threads;
                    for (int64_t sequence = count * thread / threads; sequence < end; ++sequence) {
                      body(sequence, WorkspacePart(workspace, thread * bytes));
                    }
                  });
  }

  AttentionSizes sizes_;
  int64_t threads_;
};

}  // namespace

void RegisterCausalAttentionCpu(Registry& registry) {
  registry.AddKernel<CausalAttentionParams, CausalAttentionCpu>(DeviceType::kCpu);
}

}  // namespace shoal
