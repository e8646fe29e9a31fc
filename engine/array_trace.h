#pragma once

#include <cstdint>
#include <memory>

#include <shoal/engine/ndarray.h>

namespace shoal {

// What the layers above know of an array, such as the call that made it. An array shares one trace
// with its copies and views, and keeps it for life. The static functions are thread-safe.
class ArrayTrace {
 public:
  // Null if the array has none.
  static std::shared_ptr<ArrayTrace> Of(const NDArray& array);
  // Returns the array's trace, which is `trace` unless it had one.
  static std::shared_ptr<ArrayTrace> Attach(const NDArray& array,
                                            std::shared_ptr<ArrayTrace> trace);
  // An array without memory, which takes that of trace->Compute() when it first needs any.
  static NDArray MakeDeferred(Shape shape, Context ctx, DType dtype, Engine& engine,
                              std::shared_ptr<ArrayTrace> trace);

  // An array that fills `storage`.
  static NDArray MakeOver(std::shared_ptr<const Storage> storage, Shape shape, DType dtype,
                          Engine& engine);
  // Where a view starts in the array that was allocated, in elements.
  static int64_t OffsetOf(const NDArray& array);
  // Changes whenever a write to any part of the memory is pushed.
  static uint64_t VersionOf(const NDArray& array);

  virtual ~ArrayTrace() = default;

  // The value of a deferred array: a whole array with memory, and the same one at every call.
  virtual NDArray Compute() = 0;
  // Throws if `array`, which has this trace, must not be written.
  virtual void RequireWritable(const NDArray& array) const = 0;
};

}  // namespace shoal
