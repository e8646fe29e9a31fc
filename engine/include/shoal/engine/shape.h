#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string_view>
#include <utility>
#include <vector>

namespace shoal {

// The extents of an array. As in MXNet 1.x there are no scalars: during inference a shape without
// dimensions is unknown, and so is an extent of 0.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) : dims_(dims) {}
  explicit Shape(std::vector<int64_t> dims) : dims_(std::move(dims)) {}

  // Reads "(3, 3)", "[3,3]", "(3L,)", "3,3", "3" or "()".
  static Shape Parse(std::string_view text);

  int ndim() const { return static_cast<int>(dims_.size()); }
  const std::vector<int64_t>& dims() const { return dims_; }
  int64_t operator[](int axis) const { return dims_[axis]; }
  int64_t& operator[](int axis) { return dims_[axis]; }
  bool known() const;

  // The number of elements. Throws for a negative extent, or a product past 2^56.
  int64_t size() const { return dims_.empty() ? 0 : Product(0, ndim()); }
  // The product of the extents of the axes [begin, end).
  int64_t Product(int begin, int end) const;

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  std::vector<int64_t> dims_;
};

// Prints as Python does: "(2, 3)", "(2,)".
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace shoal
