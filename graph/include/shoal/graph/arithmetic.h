#pragma once

#include <shoal/engine/ndarray.h>
#include <shoal/graph/symbol.h>

namespace shoal {

// Direct calls. Arrays of different shapes are broadcast.
NDArray operator-(const NDArray& operand);
NDArray operator+(const NDArray& lhs, const NDArray& rhs);
NDArray operator+(const NDArray& lhs, double rhs);
NDArray operator+(double lhs, const NDArray& rhs);
NDArray operator-(const NDArray& lhs, const NDArray& rhs);
NDArray operator-(const NDArray& lhs, double rhs);
NDArray operator-(double lhs, const NDArray& rhs);
NDArray operator*(const NDArray& lhs, const NDArray& rhs);
NDArray operator*(const NDArray& lhs, double rhs);
NDArray operator*(double lhs, const NDArray& rhs);
NDArray operator/(const NDArray& lhs, const NDArray& rhs);
NDArray operator/(const NDArray& lhs, double rhs);
NDArray operator/(double lhs, const NDArray& rhs);

// In place, so copies and views of `lhs` change too.
const NDArray& operator+=(const NDArray& lhs, const NDArray& rhs);
const NDArray& operator+=(const NDArray& lhs, double rhs);
const NDArray& operator-=(const NDArray& lhs, const NDArray& rhs);
const NDArray& operator-=(const NDArray& lhs, double rhs);
const NDArray& operator*=(const NDArray& lhs, const NDArray& rhs);
const NDArray& operator*=(const NDArray& lhs, double rhs);
const NDArray& operator/=(const NDArray& lhs, const NDArray& rhs);
const NDArray& operator/=(const NDArray& lhs, double rhs);

// New nodes, named after their operator and a number. The shapes must be equal.
Symbol operator-(const Symbol& operand);
Symbol operator+(const Symbol& lhs, const Symbol& rhs);
Symbol operator+(const Symbol& lhs, double rhs);
Symbol operator+(double lhs, const Symbol& rhs);
Symbol operator-(const Symbol& lhs, const Symbol& rhs);
Symbol operator-(const Symbol& lhs, double rhs);
Symbol operator-(double lhs, const Symbol& rhs);
Symbol operator*(const Symbol& lhs, const Symbol& rhs);
Symbol operator*(const Symbol& lhs, double rhs);
Symbol operator*(double lhs, const Symbol& rhs);
Symbol operator/(const Symbol& lhs, const Symbol& rhs);
Symbol operator/(const Symbol& lhs, double rhs);
Symbol operator/(double lhs, const Symbol& rhs);

}  // namespace shoal
