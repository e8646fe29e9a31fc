#include <algorithm>
#include <ostream>

#include <shoal/engine/error.h>
#include <shoal/engine/shape.h>

#include "engine/text.h"

namespace shoal {
namespace {

// Leaves room to multiply by an element's size and to add up many arrays.
constexpr int64_t kMaxElements = int64_t{1} << 56;

}  // namespace

Shape Shape::Parse(std::string_view text) {
  std::string_view rest = Trim(text);
  if ((rest.starts_with('(') && rest.ends_with(')')) ||
      (rest.starts_with('[') && rest.ends_with(']'))) {
    rest = Trim(rest.substr(1, rest.size() - 2));
  }
  std::vector<int64_t> dims;
  while (!rest.empty()) {
    const size_t comma = rest.find(',');
    std::string_view item = Trim(rest.substr(0, comma));
    if (item.ends_with('L')) item.remove_suffix(1);  // Python 2's long integers.
    const std::optional<int64_t> dim = ParseNumber<int64_t>(item);
    if (!dim) Fail("'", text, "' is not a list of whole numbers such as (3, 3)");
    dims.push_back(*dim);
    rest = comma == std::string_view::npos ? "" : Trim(rest.substr(comma + 1));
  }
  return Shape(std::move(dims));
}

bool Shape::known() const {
  return !dims_.empty() &&
         std::all_of(dims_.begin(), dims_.end(), [](int64_t dim) { return dim > 0; });
}

int64_t Shape::Product(int begin, int end) const {
  int64_t product = 1;
  for (int axis = begin; axis < end; ++axis) {
    Require(dims_[axis] >= 0, "shape ", *this, " has a negative extent");
    Require(!__builtin_mul_overflow(product, dims_[axis], &product) && product <= kMaxElements,
            "shape ", *this, " has more than 2^56 elements");
  }
  return product;
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '(';
  for (int axis = 0; axis < shape.ndim(); ++axis) out << (axis > 0 ? ", " : "") << shape[axis];
  return out << (shape.ndim() == 1 ? ",)" : ")");
}

}  // namespace shoal
