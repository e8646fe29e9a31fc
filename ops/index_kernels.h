#pragma once

#include "ops/index.h"
#include "ops/numbers.h"
#include "ops/portable.h"

namespace shoal {

// The base of operators that copy runs of their table to places that other inputs decide. The
// output is (outer, count, inner). A Map is made from (plan, inputs), and has `Lines runs` for that
// and `Source(outer, run)`: the run's offset in the table, or -1 for `filler`.
template <class Device, class Plan, class Map>
class RunKernel final : public PortableKernel<Device> {
 public:
  RunKernel(const Plan& plan, const OperatorSetup& setup)
      : plan_(plan), table_(Map::TableOf(plan)), ordered_(setup.deterministic) {
    RequireFloats(setup.inputs[table_]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const Map map(plan_, args.inputs, args.outputs[0].size());
    const Lines runs = map.runs;
    const float* table = args.inputs[table_].data();
    float* output = args.outputs[0].data();
    const int64_t strips = (runs.inner + Device::kStrip - 1) / Device::kStrip;
    Device::ForEach(context.run, runs.outer * runs.length * strips, 16,
                    [=] SHOAL_KERNEL(int64_t item) {
                      const int64_t run = item / strips;
                      const int64_t source = map.Source(run / runs.length, run % runs.length);
                      const int64_t begin = item % strips * Device::kStrip;
                      for (int64_t i = begin; i < begin + Device::kStrip && i < runs.inner; ++i) {
                        output[run * runs.inner + i] = source < 0 ? map.filler : table[source + i];
                      }
                    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    this->ZeroGradients(context, args.input_grads);
    float* table = args.input_grads[table_].data();
    if (table == nullptr) return;
    const Map map(plan_, args.inputs, args.output_grads[0].size());
    const Lines runs = map.runs;
    const float* dy = args.output_grads[0].data();
    const int64_t strips = (runs.inner + Device::kStrip - 1) / Device::kStrip;
    Device::Scatter(context.run, ordered_, runs.outer * strips, runs.length,
                    [=] SHOAL_KERNEL(int64_t group, int64_t run) {
                      const int64_t source = map.Source(group / strips, run);
                      if (source < 0) return;
                      const float* gradient =
                          dy + (group / strips * runs.length + run) * runs.inner;
                      const int64_t begin = group % strips * Device::kStrip;
                      for (int64_t i = begin; i < begin + Device::kStrip && i < runs.inner; ++i) {
                        Device::Add(table + source + i, gradient[i]);
                      }
                    });
  }

 private:
  Plan plan_;
  int table_;
  bool ordered_;
};

// Runs of different `outer` must come from different elements.
struct RunMap {
  template <class Plan>
  static int TableOf(const Plan& /*plan*/) {
    return 0;
  }

  Lines runs;
  float filler = 0;
};

struct TakeMap : RunMap {
  TakeMap(const TakePlan& given, std::span<const Tensor> inputs, int64_t size)
      : RunMap{{given.table.outer, size / given.table.count(), given.table.inner}},
        plan(given),
        indices(inputs[given.indices]) {}

  static int TableOf(const TakePlan& given) { return 1 - given.indices; }

  SHOAL_KERNEL int64_t Source(int64_t outer, int64_t run) const {
    const int64_t row = Confine(indices.Whole(run), plan.table.length, plan.wraps);
    return (outer * plan.table.length + row) * runs.inner;
  }

  TakePlan plan;
  Numbers indices;
};

struct PickMap : RunMap {
  PickMap(const PickPlan& given, std::span<const Tensor> inputs, int64_t size)
      : RunMap{{.outer = size}}, plan(given), indices(inputs[1]) {}

  SHOAL_KERNEL int64_t Source(int64_t line, int64_t /*run*/) const {
    return plan.lines.Offset(line, Confine(indices.Whole(line), plan.lines.length, plan.wraps));
  }

  PickPlan plan;
  Numbers indices;
};

struct GatherMap : RunMap {
  GatherMap(const GatherPlan& given, std::span<const Tensor> inputs, int64_t /*size*/)
      : RunMap{{1, given.count, given.inner}}, plan(given), indices(inputs[1]) {}

  SHOAL_KERNEL int64_t Source(int64_t /*outer*/, int64_t run) const {
    int64_t row = 0;
    for (int axis = 0; axis < plan.axes; ++axis) {
      const int64_t extent = plan.extents[axis];
      row = row * extent + Confine(indices.Whole(axis * plan.count + run), extent, /*wraps=*/true);
    }
    return row * plan.inner;
  }

  GatherPlan plan;
  Numbers indices;
};

struct SequenceMap : RunMap {
  SequenceMap(const SequencePlan& given, std::span<const Tensor> inputs, int64_t size)
      : RunMap{{size / given.inner, 1, given.inner}, given.filler},
        plan(given),
        lengths(inputs.size() > 1 ? inputs[1] : Tensor{}) {}

  SHOAL_KERNEL int64_t Source(int64_t row, int64_t /*run*/) const {
    using Kind = SequencePlan::Kind;
    const int64_t sample =
        plan.kind == Kind::kLast || plan.time_first ? row % plan.batch : row / plan.time;
    const int64_t length =
        lengths ? Confine(lengths.Whole(sample), plan.time + 1, false) : plan.time;
    int64_t step = plan.time_first ? row / plan.batch : row % plan.time;
    if (plan.kind == Kind::kLast) step = length - 1;
    if (plan.kind == Kind::kReverse && step < length) step = length - 1 - step;
    if (step < 0 || (plan.kind == Kind::kMask && step >= length)) return -1;
    return (plan.time_first ? step * plan.batch + sample : sample * plan.time + step) * plan.inner;
  }

  SequencePlan plan;
  Numbers lengths;
};

struct PadMap : RunMap {
  PadMap(const PadPlan& given, std::span<const Tensor> /*inputs*/, int64_t size)
      : RunMap{{given.planes, size / given.planes, 1}, given.filler}, plan(given) {}

  SHOAL_KERNEL int64_t Source(int64_t plane, int64_t run) const {
    int64_t rest = plane * runs.length + run;
    int64_t source = 0;
    int64_t stride = 1;
    for (int axis = plan.axes; axis-- > 0; stride *= plan.input[axis]) {
      const int64_t wanted = rest % plan.output[axis] - plan.before[axis];
      rest /= plan.output[axis];
      const int64_t nearest = Confine(wanted, plan.input[axis], false);
      if (nearest != wanted && plan.mode == PadPlan::Mode::kConstant) return -1;
      source += (plan.mode == PadPlan::Mode::kReflect ? 2 * nearest - wanted : nearest) * stride;
    }
    return source;
  }

  PadPlan plan;
};

template <class Device>
class OneHotKernel final : public PortableKernel<Device> {
 public:
  OneHotKernel(const OneHotPlan& plan, const OperatorSetup& /*setup*/) : plan_(plan) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const OneHotPlan plan = plan_;
    const Numbers indices(args.inputs[0]);
    const Numbers output(args.outputs[0]);
    Device::ForEach(context.run, args.outputs[0].size(), 4, [=] SHOAL_KERNEL(int64_t i) {
      output.Set(i, indices.Whole(i / plan.depth) == i % plan.depth ? plan.on : plan.off);
    });
  }

 private:
  OneHotPlan plan_;
};

template <class Device>
void AddIndexKernels(Registry& registry) {
  registry.AddKernel<TakePlan, RunKernel<Device, TakePlan, TakeMap>>(Device::kType);
  registry.AddKernel<PickPlan, RunKernel<Device, PickPlan, PickMap>>(Device::kType);
  registry.AddKernel<GatherPlan, RunKernel<Device, GatherPlan, GatherMap>>(Device::kType);
  registry.AddKernel<SequencePlan, RunKernel<Device, SequencePlan, SequenceMap>>(Device::kType);
  registry.AddKernel<PadPlan, RunKernel<Device, PadPlan, PadMap>>(Device::kType);
  registry.AddKernel<OneHotPlan, OneHotKernel<Device>>(Device::kType);
}

}  // namespace shoal
