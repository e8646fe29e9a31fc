#pragma once

#include <exception>
#include <string>
#include <utility>

#include <shoal/engine/engine.h>
#include <shoal/engine/error.h>

// Errors say which node of a graph, or which direct call, they come from.

namespace shoal {

// "Dropout 'name'".
inline std::string OperatorLabel(const std::string& type, const std::string& name) {
  return type + " '" + name + "'";
}

// Likewise, or "Dropout" for a call that has no name.
inline std::string CallLabel(const std::string& type, const std::string& name) {
  return name.empty() ? type : OperatorLabel(type, name);
}

// Runs `action`, and puts label() before any error that it throws.
template <class Label, class Action>
decltype(auto) NamingErrors(const Label& label, const Action& action) {
  try {
    return action();
  } catch (const std::exception& error) {
    Fail(label(), ": ", error.what());
  }
}

template <class Action>
decltype(auto) NamingOperator(const std::string& type, const std::string& name,
                              const Action& action) {
  return NamingErrors([&] { return OperatorLabel(type, name); }, action);
}

template <class Action>
decltype(auto) NamingCall(const std::string& type, const std::string& name, const Action& action) {
  return NamingErrors([&] { return CallLabel(type, name); }, action);
}

// Passes the end of an asynchronous kernel on to `done`, with `label` before any error.
inline Completion NamingCompletion(const std::string& label, const Completion& done) {
  return Completion([label, done](std::exception_ptr error) {
    try {
      if (error) std::rethrow_exception(error);
    } catch (const std::exception& cause) {
      error = std::make_exception_ptr(Error(label + ": " + cause.what()));
    } catch (...) {  // NOLINT(bugprone-empty-catch): it has no message to add to.
    }
    done(std::move(error));
  });
}

}  // namespace shoal
