#pragma once

#include "ops/cpu_kernel.h"
#include "ops/portable.h"

namespace shoal {

// The loops of portable kernels. `cost` is about how many elements one item touches.
struct CpuDevice {
  static constexpr DeviceType kType = DeviceType::kCpu;
  // How many neighbouring elements one item should take.
  static constexpr int64_t kStrip = 32;

  // Calls body(i) for each i below `count`, in any order.
  template <class Body>
  static void ForEach(const RunContext& /*run*/, int64_t count, int64_t cost, const Body& body) {
    ParallelPlainRanges(count, cost, [&body](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(i);
    });
  }

  // Likewise for a body that is worth compiling for each width of vectors.
  template <class Body>
  static void ForEachElement(const RunContext& /*run*/, int64_t count, const Body& body) {
    ParallelElements(count, body);
  }

  template <class Body>
  static void ForEachAt(const RunContext& /*run*/, const Loop& loop, const Body& body) {
    ParallelPlainRanges(loop.size, 1, [&](int64_t begin, int64_t end) {
      loop.Walk(begin, end, loop.origin, Body(body));
    });
  }

  // Calls body(group, member), which accumulates through Add. Only members of one group may meet
  // in an element. With `ordered`, and always here, they come in turn.
  template <class Body>
  static void Scatter(const RunContext& run, bool /*ordered*/, int64_t groups, int64_t members,
                      const Body& body) {
    ForEach(run, groups, members * 8, [&](int64_t group) {
      for (int64_t member = 0; member < members; ++member) body(group, member);
    });
  }
  static void Add(float* target, float value) { *target += value; }

  static void Zero(const RunContext& /*run*/, const Tensor& tensor) {
    ZeroBytes(tensor.memory, tensor.spec->size_bytes());
  }
  static void Copy(const RunContext& /*run*/, const Tensor& source, const Tensor& target) {
    CopyBytes(source.memory, target.memory, target.spec->size_bytes());
  }
};

}  // namespace shoal
