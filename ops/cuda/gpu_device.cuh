#pragma once

#include "ops/cuda/gpu_kernel.h"
#include "ops/cuda/launch.cuh"
#include "ops/portable.h"

namespace shoal {

// CpuDevice says what these do.
struct GpuDevice {
  static constexpr DeviceType kType = DeviceType::kGpu;
  static constexpr int64_t kStrip = 1;

  template <class Body>
  struct Located {
    __device__ void operator()(int64_t i) const { body(loop.Locate(i, loop.origin)); }
    Loop loop;
    Body body;
  };

  // A thread takes `share` members of one group.
  template <class Body>
  struct Scattered {
    __device__ void operator()(int64_t i) const {
      for (int64_t k = 0; k < share; ++k) body(i % groups, i / groups * share + k);
    }
    int64_t groups;
    int64_t share;
    Body body;
  };

  template <class Body>
  static void ForEach(const RunContext& run, int64_t count, int64_t /*cost*/, const Body& body) {
    gpu::ForEach(run, count, body);
  }

  template <class Body>
  static void ForEachElement(const RunContext& run, int64_t count, const Body& body) {
    gpu::ForEach(run, count, body);
  }

  template <class Body>
  static void ForEachAt(const RunContext& run, const Loop& loop, const Body& body) {
    gpu::ForEach(run, loop.size, Located<Body>{loop, body});
  }

  template <class Body>
  static void Scatter(const RunContext& run, bool ordered, int64_t groups, int64_t members,
                      const Body& body) {
    const int64_t share = ordered ? members : 1;
    gpu::ForEach(run, ordered ? groups : groups * members, Scattered<Body>{groups, share, body});
  }
  __device__ static void Add(float* target, float value) { atomicAdd(target, value); }

  static void Zero(const RunContext& run, const Tensor& tensor) {
    gpu::Zero(tensor.memory, tensor.spec->size_bytes(), run.stream);
  }
  static void Copy(const RunContext& run, const Tensor& source, const Tensor& target) {
    CopyTensor(run, source, target);
  }
};

}  // namespace shoal
