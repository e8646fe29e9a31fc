#include "blocking.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include <shoal/engine/error.h>

#include "sharing.h"

namespace shoal::python {
namespace {

using Clock = std::chrono::steady_clock;

// A callback may wait for ever for a thread that has ended, as by putting into a full queue.
constexpr std::chrono::seconds kPatienceWithCallbacks{1};

// The GIL guards these four.
int blocked_calls = 0;
int running_callbacks = 0;  // Each is within one of the blocked calls.
bool exiting = false;
bool callbacks_are_abandoned = false;

std::atomic<bool> started = false;  // Whether there may be threads, which a fork does not copy.
bool forked = false;
thread_local bool runs_exit = false;

void RaiseIfExiting() {
  if (!exiting || runs_exit) return;
  PyErr_SetNone(PyExc_SystemExit);
  throw nb::python_error();
}

void CheckSignals() {
  CallPython([] {});
}

// Python would end a daemon thread in the middle of C++ code, so these leave first.
void StopOtherThreads() {
  runs_exit = true;
  exiting = true;
  const Clock::time_point deadline = Clock::now() + kPatienceWithCallbacks;
  while (blocked_calls > (Clock::now() < deadline ? 0 : running_callbacks)) {
    const nb::gil_scoped_release release;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  callbacks_are_abandoned = true;
}

[[noreturn]] void SleepUntilProcessEnds() {
  while (true) pause();
}

// The exit would wait for the engine's tasks and threads, which only the parent has.
void PrepareExitOfFork() {
  static const InterruptScope impatience([] { Fail("this process has no engine"); });
  on_exit(
      [](int status, void* /*argument*/) {
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

// No Python code is left to read a result.
void CancelPendingWork() {
  if (forked) return PrepareExitOfFork();
  if (!started) return;
  Engine::Default().CancelPending("the interpreter has exited");
  try {
    Engine::Default().WaitForAll();
  } catch (const std::exception&) {
    // That is the cancellation.
  }
}

PyThreadState* Enter() {
  RaiseIfExiting();
  Require(!forked, "this process was forked from one that had used Shoal, and lacks its threads; ",
          "start it by multiprocessing's spawn or forkserver method");
  started = true;
  ++blocked_calls;
  return PyEval_SaveThread();
}

}  // namespace

Blocking::Blocking() : scope_(CheckSignals), thread_(Enter()) {}

Blocking::~Blocking() {
  PyEval_RestoreThread(thread_);
  --blocked_calls;
  ReturnLoans();
}

void CallPython(const std::function<void()>& work) {
  const nb::gil_scoped_acquire acquire;
  try {
    RaiseIfExiting();
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    work();
  } catch (nb::python_error& error) {
    const std::string cause = nb::type_name(error.type()).c_str();
    error.restore();
    Fail("it was stopped by ", cause);
  }
}

nb::object CallBack(nb::handle function, const nb::tuple& arguments) {
  ++running_callbacks;
  PyObject* result = nullptr;
  try {
    result = PyObject_CallObject(function.ptr(), arguments.ptr());
  } catch (...) {
    // That is pthread_exit, by which Python ends a daemon thread. Our destructors need the GIL.
    SleepUntilProcessEnds();
  }
  if (callbacks_are_abandoned && !runs_exit) {
    PyEval_SaveThread();
    SleepUntilProcessEnds();
  }
  --running_callbacks;
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void BindLifetime(nb::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { forked = started; });
  Py_AtExit(CancelPendingWork);
  module.def("stop_other_threads", StopOtherThreads).def("keep_for_ever", [](nb::handle object) {
    object.inc_ref();
  });
}

}  // namespace shoal::python
