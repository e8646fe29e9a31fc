#pragma once

#include <cstdint>

namespace shoal {

// Below this many elements, waking the other threads costs more than a simple loop.
inline constexpr int64_t kElementsWorthThreads = 16384;

namespace parallel_internal {

using Range = void (*)(const void* body, int64_t begin, int64_t end);

void Split(int64_t count, bool use_threads, Range range, const void* body);

template <class Body>
void Baseline(const void* body, int64_t begin, int64_t end) {
  (*static_cast<const Body*>(body))(begin, end);
}

#if defined(__x86_64__) && !defined(SHOAL_BASELINE_ISA)
template <class Body>
[[gnu::target("avx2,fma"), gnu::flatten]] void Avx2(const void* body, int64_t begin, int64_t end) {
  // A local copy, so that the compiler knows that no store changes what was captured.
  const Body local = *static_cast<const Body*>(body);
  local(begin, end);
}

template <class Body>
[[gnu::target("avx512f,avx512vl,avx512bw,avx512dq,fma"), gnu::flatten]] void Avx512(
    const void* body, int64_t begin, int64_t end) {
  const Body local = *static_cast<const Body*>(body);
  local(begin, end);
}

template <class Body>
Range Widest() {
  if (__builtin_cpu_supports("avx512bw")) return Avx512<Body>;
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  return has_avx2 ? Avx2<Body> : Baseline<Body>;
}
#else
template <class Body>
Range Widest() {
  return Baseline<Body>;
}
#endif

}  // namespace parallel_internal

// Calls body(begin, end) on parts of [0, count), on the calling thread's CpuThreads(), compiled for
// the widest vectors that the processor has. Each item stands for about `item_elements` elements
// of work. `body` must not throw, and is copied: capture scalars and pointers by value.
template <class Body>
void ParallelRanges(int64_t count, int64_t item_elements, const Body& body) {
  parallel_internal::Split(count, count * item_elements >= kElementsWorthThreads,
                           parallel_internal::Widest<Body>(), &body);
}

// Likewise for a body that gains nothing from wide vectors, and so is compiled only once.
template <class Body>
void ParallelPlainRanges(int64_t count, int64_t item_elements, const Body& body) {
  parallel_internal::Split(count, count * item_elements >= kElementsWorthThreads,
                           parallel_internal::Baseline<Body>, &body);
}

// Calls body(i) for each i in [0, count).
template <class Body>
void ParallelItems(int64_t count, int64_t item_elements, const Body& body) {
  ParallelRanges(count, item_elements, [body](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

// Likewise as a vector loop: no call may read what another writes.
template <class Body>
void ParallelElements(int64_t count, const Body& body) {
  ParallelRanges(count, 1, [body](int64_t begin, int64_t end) {
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

// Covers [0, lanes) with calls of body.operator()<Width>(first), so that loops over a few
// channels have a length that the compiler knows.
template <class Body>
void ForLaneGroups(int64_t lanes, const Body& body) {
  int64_t first = 0;
  for (; first + 16 <= lanes; first += 16) body.template operator()<16>(first);
  for (; first + 4 <= lanes; first += 4) body.template operator()<4>(first);
  for (; first < lanes; ++first) body.template operator()<1>(first);
}

}  // namespace shoal
