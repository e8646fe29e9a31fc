#pragma once

#include <functional>

#include "engine/interruption.h"
#include "module.h"

namespace shoal::python {

// Releases the GIL while it lives. Waits then give up with the exception of a signal's handler, or
// in other threads than the main one with SystemExit, once the interpreter is exiting.
class Blocking {
 public:
  Blocking();
  Blocking(const Blocking&) = delete;
  Blocking& operator=(const Blocking&) = delete;
  ~Blocking();

 private:
  InterruptScope scope_;
  PyThreadState* thread_;
};

using Blocks = nb::call_guard<Blocking>;

// Within a Blocking, runs `work` with the GIL. If that raises, this throws an Error that says why
// for the job's sake, and the call into the extension raises the original.
void CallPython(const std::function<void()>& work);

// Within CallPython, calls a user's function. If the interpreter exits meanwhile and the function
// is slow to end, this never returns.
nb::object CallBack(nb::handle function, const nb::tuple& arguments);

// What the interpreter's exit and a fork need.
void BindLifetime(nb::module_& module);

}  // namespace shoal::python
