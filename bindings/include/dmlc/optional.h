#pragma once

#include <ostream>
#include <utility>

#include "dmlc/logging.h"

// NOLINTBEGIN(readability-identifier-naming, google-explicit-constructor): as in MXNet.
namespace dmlc {

struct nullopt_t {
  constexpr explicit nullopt_t(int /*unused*/) {}
};
constexpr nullopt_t nullopt{0};

// An operator's setting that may be None. T needs a default constructor.
template <class T>
class optional {
 public:
  optional() = default;
  optional(nullopt_t /*none*/) {}
  optional(T value) : value_(std::move(value)), has_value_(true) {}

  bool has_value() const { return has_value_; }
  explicit operator bool() const { return has_value_; }
  T& operator*() { return value_; }
  const T& operator*() const { return value_; }

  const T& value() const {
    if (!has_value_) throw Error("this optional has no value");
    return value_;
  }

  friend bool operator==(const optional& left, const optional& right) {
    return left.has_value_ == right.has_value_ && (!left.has_value_ || *left == *right);
  }

  friend std::ostream& operator<<(std::ostream& out, const optional& setting) {
    if (!setting) return out << "None";
    return out << *setting;
  }

 private:
  T value_ = T();
  bool has_value_ = false;
};

}  // namespace dmlc
// NOLINTEND(readability-identifier-naming, google-explicit-constructor)
