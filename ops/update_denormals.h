#pragma once

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace shoal {

// The momentum of a unit that gets no gradient decays through the denormal numbers, which many
// processors handle a hundred times slower.
class ScopedFlushDenormals {
#ifdef __x86_64__
 public:
  ScopedFlushDenormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ScopedFlushDenormals(const ScopedFlushDenormals&) = delete;
  ScopedFlushDenormals& operator=(const ScopedFlushDenormals&) = delete;
  ~ScopedFlushDenormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace shoal
