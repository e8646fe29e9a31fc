#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <ostream>
#include <vector>

namespace mxnet {

// A list of numbers that prints as a setting: [3,224,224].
template <class T>
class Tuple {
 public:
  Tuple() = default;
  Tuple(std::initializer_list<T> values) : values_(values) {}
  explicit Tuple(const std::vector<T>& values) : values_(values) {}
  Tuple(int ndim, T value) : values_(ndim, value) {}
  template <class Iterator, class = typename std::iterator_traits<Iterator>::iterator_category>
  Tuple(Iterator first, Iterator last) : values_(first, last) {}

  int ndim() const { return static_cast<int>(values_.size()); }
  T& operator[](int axis) { return values_[axis]; }
  const T& operator[](int axis) const { return values_[axis]; }
  T* begin() { return values_.data(); }
  T* end() { return begin() + ndim(); }
  const T* begin() const { return values_.data(); }
  const T* end() const { return begin() + ndim(); }

  bool operator==(const Tuple& other) const { return values_ == other.values_; }
  bool operator!=(const Tuple& other) const { return values_ != other.values_; }

  friend std::ostream& operator<<(std::ostream& out, const Tuple& tuple) {
    out << '[';
    for (int axis = 0; axis < tuple.ndim(); ++axis) out << (axis > 0 ? "," : "") << tuple[axis];
    return out << ']';
  }

 private:
  std::vector<T> values_;
};

class TShape : public Tuple<int64_t> {
 public:
  using Tuple<int64_t>::Tuple;

  const int64_t* data() const { return begin(); }
  size_t Size() const { return ProdShape(0, ndim()); }

  size_t ProdShape(int first_axis, int end_axis) const {
    size_t product = 1;
    for (int axis = first_axis; axis < end_axis; ++axis) product *= (*this)[axis];
    return product;
  }
};

}  // namespace mxnet
