#include <limits>

#include "engine/cpu_threads.h"
#include "engine/rounding.h"
#include "ops/parallel.h"
#include "ops/small_product.h"
#include "ops/winograd.h"
#include "ops/winograd_panels.h"
#include "ops/workspace.h"

namespace shoal {
namespace winograd {
namespace {

using enum ConvolutionParams::Input;

// Fewer tiles at a time would stay in nearer caches, but the filters are transformed for each lot.
constexpr int64_t kMostTilesAtOnce = 96;
constexpr int64_t kLeastTiles = 8;  // Fewer do not pay for the filters.
constexpr int64_t kLeastChannels = 16;
constexpr int64_t kLineFloats = 16;

// Strides of an odd number of cache lines spread over all of a cache's sets.
int64_t InOddLines(int64_t floats) { return (DivideUp(floats, kLineFloats) | 1) * kLineFloats; }

// Copies of Matrices, in the workspace.
class MatrixSpace {
 public:
  MatrixSpace() = default;
  MatrixSpace(int64_t copies, int64_t points, int64_t rows, int64_t columns,
              WorkspaceLayout& workspace) {
    if (columns == kPanel) {  // A row's points lie together, which suits the transforms.
      point_stride_ = kPanel;
      row_stride_ = InOddLines(points * point_stride_);
      floats_ = rows * row_stride_;
    } else {
      const bool crowds_cache = columns % (8 * kLineFloats) == 0;
      row_stride_ = crowds_cache ? InOddLines(columns) : RoundUp(columns, kLanes);
      point_stride_ = InOddLines(rows * row_stride_);
      floats_ = points * point_stride_;
    }
    offset_ = workspace.Reserve(copies * floats_ * int64_t{sizeof(float)});
  }

  Matrices In(std::byte* workspace, int64_t copy) const {
    return {WorkspacePart(workspace, offset_) + copy * floats_, point_stride_, row_stride_};
  }

 private:
  int64_t point_stride_ = 0;
  int64_t row_stride_ = 0;
  int64_t floats_ = 0;
  int64_t offset_ = 0;
};

// One thread's part in a lot of tiles.
struct Turn {
  int64_t team = 0;
  int64_t thread = 0;
  int64_t member = 0;
  Range tiles;
  bool is_first = false;
};

// Forward goes from the data to the output, and backward the other way. Each team of threads takes
// some of the samples, a lot of tiles at a time. Its members take the source to the points
// together, and then each makes its own panels of the target.
struct Pass {
  Pass(const Images& from, const Images& to, int64_t batch, int kernel_side)
      : source(from),
        target(to),
        samples(batch),
        taps(kernel_side * kernel_side),
        points(SideFor(kernel_side) * SideFor(kernel_side)) {
    DivideThreads(CpuThreads());
    const int64_t most_tiles = DivideUp(samples, teams) * tiles_per_sample();
    lots = DivideUp(most_tiles, kMostTilesAtOnce);
    lot_size = std::min(most_tiles, RoundUp(DivideUp(most_tiles, lots), 6));
    source_points = MatrixSpace(teams, points, lot_size, source.channels, workspace);
    target_points = MatrixSpace(teams * members, points, lot_size, kPanel, workspace);
    filter_points = MatrixSpace(teams * members, points, source.channels, kPanel, workspace);
    filters_offset = workspace.Reserve(filters_bytes());
  }

  int64_t tiles_per_sample() const { return source.tile_rows * source.tile_columns; }
  int64_t panels() const { return DivideUp(target.channels, kPanel); }
  int64_t panel_floats() const { return source.channels * taps * kPanel; }
  int64_t filters_bytes() const { return panels() * panel_floats() * int64_t{sizeof(float)}; }

  // Every team pays for the filters, and the members of one wait for each other.
  void DivideThreads(int64_t threads) {
    constexpr int64_t kFiltersInTiles = 16;
    int64_t least = std::numeric_limits<int64_t>::max();
    for (int64_t count = 1; count <= std::min(threads, samples); ++count) {
      const int64_t size = std::min(threads / count, panels());
      const int64_t cost = (DivideUp(samples, count) * tiles_per_sample() + kFiltersInTiles) *
                           DivideUp(panels(), size) * (size > 1 ? 11 : 10);
      if (cost < least) std::tie(least, teams, members) = std::tuple(cost, count, size);
    }
  }

  Turn TurnOf(int64_t thread, int64_t lot) const {
    const Range own = SplitEvenly(samples, teams, thread / members);
    const int64_t end = own.end * tiles_per_sample();
    const int64_t begin = std::min(end, own.begin * tiles_per_sample() + lot * lot_size);
    return {thread / members,
            thread,
            thread % members,
            {begin, std::min(end, begin + lot_size)},
            lot == 0};
  }

  // Calls make(turn, panel, the source's points) for each panel of the target and lot of tiles.
  template <class Transform, class Make>
  void Run(std::byte* memory, const Make& make) const {
    // A team of one needs no barrier between its steps.
    const int64_t steps = 2 * lots;
    const int64_t steps_at_once = members == 1 ? steps : 1;
    for (int64_t first = 0; first < steps; first += steps_at_once) {
      ParallelItems(teams * members, kElementsWorthThreads, [&](int64_t thread) {
        for (int64_t step = first; step < first + steps_at_once; ++step) {
          const Turn turn = TurnOf(thread, step / 2);
          if (turn.tiles.size() == 0) return;
          const Matrices matrices = source_points.In(memory, turn.team);
          const bool makes = step % 2 == 1;
          const Range own = SplitEvenly(makes ? panels() : DivideUp(source.channels, kPanel),
                                        members, turn.member);
          for (int64_t panel = own.begin; panel < own.end; ++panel) {
            if (makes) {
              make(turn, panel, matrices);
            } else {
              ImagesToPoints<Transform>(source, turn.tiles, source.Panel(panel),
                                        matrices.FromColumn(panel * kPanel));
            }
          }
        }
      });
    }
  }

  // Calls visit(a filter's place in the weight, its place in the panels), in parallel. The weight's
  // first axis is the target's in forward.
  template <class Visit>
  void ForFilters(bool forward, const Visit& visit) const {
    const int64_t source_stride = taps * (forward ? 1 : target.channels);
    const int64_t target_stride = taps * (forward ? source.channels : 1);
    ParallelPlainRanges(panels(), panel_floats(), [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        const Range channels = target.Panel(panel);
        for (int64_t row = 0; row < source.channels; ++row) {
          visit(row * source_stride + channels.begin * target_stride, target_stride,
                panel * panel_floats() + row * taps * kPanel, channels.size());
        }
      }
    });
  }

  Images source;
  Images target;
  int64_t samples;
  int64_t taps;
  int points;
  int64_t teams = 1;
  int64_t members = 1;
  int64_t lots = 0;
  int64_t lot_size = 0;
  WorkspaceLayout workspace;
  MatrixSpace source_points;
  MatrixSpace target_points;
  MatrixSpace filter_points;
  int64_t filters_offset = 0;  // (panels, the source's channels, taps, kPanel)
};

// The columns past a panel's last channel are zeros, and cost less than a ragged product.
int64_t ColumnsOf(Range channels) { return RoundUp(channels.size(), kLanes); }

void MultiplyAt(int point, const Matrices& left, bool transposed, const Matrices& right,
                const Matrices& result, int64_t rows, int64_t columns, int64_t depth) {
  Multiply({.rows = rows,
            .columns = columns,
            .depth = depth,
            .left = left.at(point),
            .left_row_stride = transposed ? 1 : left.row_stride,
            .left_depth_stride = transposed ? left.row_stride : 1,
            .right = right.at(point),
            .right_stride = right.row_stride,
            .result = result.at(point),
            .result_stride = result.row_stride});
}

void SumOverPixels(const Images& images, int64_t samples, float* sums) {
  const int64_t pixels = images.height * images.width;
  ParallelItems(DivideUp(images.channels, kLanes), samples * pixels * kLanes, [=](int64_t group) {
    // A short last group is moved back, so that it too reads whole vectors.
    const int64_t first = std::min(group * kLanes, images.channels - kLanes);
    Lanes total{};
    for (int64_t sample = 0; sample < samples; ++sample) {
      const float* values = images.FirstPixel(sample, first);
      Lanes sum{};
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        Lanes lanes;
        Load(values + pixel * images.block, lanes);
        sum += lanes;
      }
      total += sum;
    }
    for (int64_t c = group * kLanes; c < first + kLanes; ++c) sums[c] = total[c - first];
  });
}

Images ImagesOf(const TensorSpec& spec, const Shape& pad, const Shape& output) {
  return {.channels = spec.shape[1],
          .height = spec.shape[2],
          .width = spec.shape[3],
          .block = spec.channel_block,
          .pad_rows = pad[0],
          .pad_columns = pad[1],
          .tile_rows = DivideUp(output[2], kStep),
          .tile_columns = DivideUp(output[3], kStep)};
}

template <int Taps>
class Convolution final : public Operator {
 public:
  static constexpr int kSide = SideFor(Taps);
  static constexpr int64_t kArea = int64_t{Taps} * Taps;

  Convolution(const ConvolutionParams& params, const OperatorSetup& setup)
      : has_bias_(!params.no_bias),
        forward_(ImagesOf(setup.inputs[kData], params.pad, setup.outputs[0].shape),
                 ImagesOf(setup.outputs[0], {0, 0}, setup.outputs[0].shape),
                 setup.outputs[0].shape[0], Taps),
        backward_(forward_.target, forward_.source, forward_.samples, Taps),
        data_points_(backward_.teams * backward_.members, backward_.points, backward_.lot_size,
                     kPanel, backward_.workspace),
        sums_offset_(backward_.workspace.Reserve(backward_.teams * backward_.filters_bytes())) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    Pass& pass = forward_;
    pass.source.data = args.inputs[kData].data();
    pass.target.data = args.outputs[0].data();
    const float* bias = has_bias_ ? args.inputs[kBias].data() : nullptr;
    const float* filters = PackFilters(pass, args.inputs[kWeight].data(), context.workspace);
    const int64_t depth = pass.source.channels;
    pass.Run<Spread<kSide>>(
        context.workspace, [&](const Turn& turn, int64_t panel, const Matrices& x) {
          const Range channels = pass.target.Panel(panel);
          const int64_t columns = ColumnsOf(channels);
          const Matrices w = pass.filter_points.In(context.workspace, turn.thread);
          const Matrices y = pass.target_points.In(context.workspace, turn.thread);
          FiltersToPoints<Taps>(filters + panel * pass.panel_floats(), depth, columns, w);
          for (int point = 0; point < pass.points; ++point) {
            MultiplyAt(point, x, /*transposed=*/false, w, y, turn.tiles.size(), columns, depth);
          }
          ImagesFromPoints<EvaluateBack<kSide, kStep>>(y, turn.tiles, channels, bias, pass.target);
        });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    Pass& pass = backward_;
    std::byte* const memory = context.workspace;
    pass.source.data = args.output_grads[0].data();
    if (has_bias_ && args.input_grads[kBias].wanted()) {
      SumOverPixels(pass.source, pass.samples, args.input_grads[kBias].data());
    }
    const bool for_data = args.input_grads[kData].wanted();
    const bool for_weight = args.input_grads[kWeight].wanted();
    if (!for_data && !for_weight) return;
    pass.target.data = args.input_grads[kData].data();
    Images data = pass.target;
    data.data = args.inputs[kData].data();
    const float* filters =
        for_data ? PackFilters(pass, args.inputs[kWeight].data(), memory) : nullptr;
    float* sums = WorkspacePart(memory, sums_offset_);
    const int64_t outputs = pass.source.channels;
    pass.Run<Evaluate<kSide, kStep>>(
        memory, [&](const Turn& turn, int64_t panel, const Matrices& dy) {
          const Range channels = pass.target.Panel(panel);
          const int64_t columns = ColumnsOf(channels);
          const int64_t tiles = turn.tiles.size();
          const Matrices w = pass.filter_points.In(memory, turn.thread);  // And then its gradient.
          const Matrices dx = pass.target_points.In(memory, turn.thread);
          const Matrices x = data_points_.In(memory, turn.thread);
          if (for_data)
            FiltersToPoints<Taps>(filters + panel * pass.panel_floats(), outputs, columns, w);
          if (for_weight) ImagesToPoints<Spread<kSide>>(data, turn.tiles, channels, x);
          for (int point = 0; point < pass.points; ++point) {
            if (for_data)
              MultiplyAt(point, dy, /*transposed=*/false, w, dx, tiles, columns, outputs);
            if (for_weight)
              MultiplyAt(point, dy, /*transposed=*/true, x, w, outputs, columns, tiles);
          }
          if (for_data)
            ImagesFromPoints<SpreadBack<kSide>>(dx, turn.tiles, channels, nullptr, pass.target);
          if (!for_weight) return;
          FiltersFromPoints<Taps>(w, outputs, columns, !turn.is_first,
                                  sums + (turn.team * pass.panels() + panel) * pass.panel_floats());
        });
    if (for_weight) UnpackSums(sums, args.input_grads[kWeight].data());
  }

  int64_t ForwardWorkspaceBytes() const override { return forward_.workspace.bytes(); }
  int64_t BackwardWorkspaceBytes() const override { return backward_.workspace.bytes(); }

 private:
  const float* PackFilters(const Pass& pass, const float* weight, std::byte* memory) const {
    float* packed = WorkspacePart(memory, pass.filters_offset);
    pass.ForFilters(&pass == &forward_,
                    [=](int64_t from, int64_t stride, int64_t to, int64_t count) {
                      if (count < kPanel) std::fill_n(packed + to, kArea * kPanel, 0);
                      for (int64_t lane = 0; lane < count; ++lane) {
                        for (int64_t tap = 0; tap < kArea; ++tap) {
                          packed[to + tap * kPanel + lane] = weight[from + lane * stride + tap];
                        }
                      }
                    });
    return packed;
  }

  // Adds up the teams' sums, in order.
  void UnpackSums(float* sums, float* gradient) const {
    const int64_t team_stride = backward_.panels() * backward_.panel_floats();
    backward_.ForFilters(/*forward=*/false,
                         [&](int64_t to, int64_t stride, int64_t from, int64_t count) {
                           float* total = sums + from;
                           for (int64_t team = 1; team < backward_.teams; ++team) {
                             for (int64_t i = 0; i < kArea * kPanel; ++i)
                               total[i] += total[team * team_stride + i];
                           }
                           for (int64_t lane = 0; lane < count; ++lane) {
                             for (int64_t tap = 0; tap < kArea; ++tap) {
                               gradient[to + lane * stride + tap] = total[tap * kPanel + lane];
                             }
                           }
                         });
  }

  bool has_bias_;
  Pass forward_;
  Pass backward_;
  MatrixSpace data_points_;
  int64_t sums_offset_;  // The weight's gradient from each team, in the layout of the filters.
};

bool HasLanes(const TensorSpec& spec) {
  return spec.shape[1] >= kLeastChannels &&
         (spec.channel_block % kLanes == 0 || spec.channel_block == spec.shape[1]);
}

}  // namespace
}  // namespace winograd

std::unique_ptr<Operator> MakeWinogradConvolution(const ConvolutionParams& params,
                                                  const OperatorSetup& setup) {
  const Shape ones{1, 1};
  const TensorSpec& output = setup.outputs[0];
  if ((params.kernel != Shape{3, 3} && params.kernel != Shape{5, 5}) || params.stride != ones ||
      params.dilate != ones || params.num_group != 1 || output.shape.size() == 0 ||
      !winograd::HasLanes(setup.inputs[ConvolutionParams::kData]) || !winograd::HasLanes(output)) {
    return nullptr;
  }
  const int64_t side = winograd::SideFor(static_cast<int>(params.kernel[0]));
  const int64_t tiles =
      DivideUp(output.shape[2], winograd::kStep) * DivideUp(output.shape[3], winograd::kStep);
  const int64_t direct_products = output.shape[2] * output.shape[3] * params.kernel.size();
  if (2 * tiles * side * side > direct_products || output.shape[0] * tiles < winograd::kLeastTiles)
    return nullptr;
  if (params.kernel[0] == 3) return std::make_unique<winograd::Convolution<3>>(params, setup);
  return std::make_unique<winograd::Convolution<5>>(params, setup);
}

}  // namespace shoal
