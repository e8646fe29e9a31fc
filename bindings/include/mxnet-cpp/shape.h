#pragma once

#include <istream>
#include <ostream>
#include <vector>

#include "mxnet-cpp/base.h"

namespace mxnet {
namespace cpp {

// Extents are unsigned. A negative one, such as Reshape's -1, wraps and prints as it was given.
struct Shape {
 public:
  Shape() = default;
  explicit Shape(const std::vector<index_t>& extents) : extents_(extents) {}
  explicit Shape(index_t s1) : extents_(1, s1) {}
  Shape(index_t s1, index_t s2) : extents_{s1, s2} {}
  Shape(index_t s1, index_t s2, index_t s3) : extents_{s1, s2, s3} {}
  Shape(index_t s1, index_t s2, index_t s3, index_t s4) : extents_{s1, s2, s3, s4} {}
  Shape(index_t s1, index_t s2, index_t s3, index_t s4, index_t s5)
      : extents_{s1, s2, s3, s4, s5} {}

  Shape& operator=(const std::vector<index_t>& extents) {
    extents_ = extents;
    return *this;
  }

  template <class Iterator>
  void CopyFrom(Iterator begin, Iterator end) {
    extents_.assign(begin, end);
  }

  index_t ndim() const { return static_cast<index_t>(extents_.size()); }
  index_t* data() { return extents_.data(); }
  const index_t* data() const { return extents_.data(); }
  index_t& operator[](index_t axis) { return extents_[Checked(axis)]; }
  const index_t& operator[](index_t axis) const { return extents_[Checked(axis)]; }

  size_t Size() const {
    size_t size = 1;
    for (const index_t extent : extents_) size *= extent;
    return size;
  }

  bool operator==(const Shape& other) const { return extents_ == other.extents_; }
  bool operator!=(const Shape& other) const { return extents_ != other.extents_; }

  friend std::ostream& operator<<(std::ostream& out, const Shape& shape) {
    out << '(';
    for (index_t axis = 0; axis < shape.ndim(); ++axis) {
      out << (axis > 0 ? "," : "") << static_cast<int>(shape.extents_[axis]);
    }
    return out << (shape.ndim() == 1 ? ",)" : ")");
  }

  // Reads (3, 4), (3,) or (). Anything else fails the stream and leaves `shape` alone.
  friend std::istream& operator>>(std::istream& in, Shape& shape) {
    const auto take = [&in](char mark) { return (in >> std::ws).peek() == mark && in.ignore(); };
    std::vector<index_t> extents;
    bool well_formed = take('(');
    bool may_go_on = true;
    while (well_formed && !take(')')) {
      index_t extent = 0;
      well_formed = may_go_on && in >> extent;
      extents.push_back(extent);
      may_go_on = take(',');
    }
    if (well_formed) {
      shape = extents;
    } else {
      in.setstate(std::ios::failbit);
    }
    return in;
  }

 private:
  index_t Checked(index_t axis) const {
    detail::Require(axis < ndim(), "the shape ", *this, " has no axis ", axis);
    return axis;
  }

  std::vector<index_t> extents_;
};

}  // namespace cpp
}  // namespace mxnet
