#pragma once

#include <string>
#include <vector>

#include <shoal/graph/imperative.h>
#include <shoal/graph/symbol.h>

// Direct calls that are recorded, and run only when a result is needed. All of it is thread-safe.

namespace shoal::deferred {

// Whether this thread's calls are deferred. The setter returns the mode before.
bool IsDeferring();
bool SetDeferring(bool deferring);

// Defers this thread's calls while it lives.
class [[nodiscard]] Scope {
 public:
  Scope() : before_(SetDeferring(true)) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { SetDeferring(before_); }

 private:
  bool before_;
};

// Makes `array` stand for a variable in the calls recorded from now on.
void SetVariable(const NDArray& array, const std::string& name);
void SetVariable(const NDArray& array, const Symbol& variable);

// InvokeAll in a Scope of its own.
std::vector<NDArray> Create(const std::string& op, const std::vector<NDArray>& inputs,
                            const Attributes& settings = {}, const CallOptions& options = {});

// What is recorded of an array.
struct Info {
  std::string op;  // Empty for a variable.
  std::string name;
  Attributes settings;
  std::vector<Shape> input_shapes;
  int output = 0;  // Which of the call's outputs the array is.
};

// Throws if IsNone(array).
Info Get(const NDArray& array);
// Whether the array is neither a variable nor the result of a deferred call.
bool IsNone(const NDArray& array);
// Whether the array has memory, and its value is there or queued.
bool IsComputed(const NDArray& array);
// Queues the calls that the array needs and that have not run, and lets go of their inputs.
// Whatever reads the array does this itself.
void Compute(const NDArray& array);
// Makes IsNone(array) true. A computed result becomes a plain array, and one that is not computed
// can no longer be read. Calls that were recorded on it keep what they need.
void Clear(const NDArray& array);

// The recorded calls that lead to `outputs`, computed or not. Each input must be a variable.
Symbol GetSymbol(const std::vector<NDArray>& outputs);

}  // namespace shoal::deferred
