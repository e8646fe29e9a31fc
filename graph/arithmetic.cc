#include <array>
#include <atomic>
#include <charconv>

#include <shoal/engine/error.h>
#include <shoal/graph/arithmetic.h>
#include <shoal/graph/imperative.h>

namespace shoal {
namespace {

Attributes Scalar(double value) {
  std::array<char, 32> text{};  // The shortest text that reads back as the same number.
  return {
      {"scalar", {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr}}};
}

NDArray Combine(const char* what, const NDArray& lhs, const NDArray& rhs,
                const CallOptions& options = {}) {
  const std::string family = lhs.shape() == rhs.shape() ? "elemwise_" : "broadcast_";
  return Invoke(family + what, {lhs, rhs}, {}, options);
}

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): as the built-in += does.
const NDArray& Update(const char* what, const NDArray& lhs, const NDArray& rhs) {
  Combine(what, lhs, rhs, {.outputs = {lhs}});
  return lhs;
}

const NDArray& Update(const char* op, const NDArray& lhs, double rhs) {
  Invoke(op, {lhs}, Scalar(rhs), {.outputs = {lhs}});
  return lhs;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

Symbol Apply(const char* op, const std::vector<Symbol>& inputs, const Attributes& settings = {}) {
  static std::atomic<int64_t> count = 0;
  return Symbol::Apply(op, StrCat(op, count++), inputs, settings);
}

}  // namespace

NDArray operator-(const NDArray& operand) { return Invoke("negative", {operand}); }

NDArray operator+(const NDArray& lhs, const NDArray& rhs) { return Combine("add", lhs, rhs); }
NDArray operator+(const NDArray& lhs, double rhs) {
  return Invoke("_plus_scalar", {lhs}, Scalar(rhs));
}
NDArray operator+(double lhs, const NDArray& rhs) {
  return Invoke("_plus_scalar", {rhs}, Scalar(lhs));
}

NDArray operator-(const NDArray& lhs, const NDArray& rhs) { return Combine("sub", lhs, rhs); }
NDArray operator-(const NDArray& lhs, double rhs) {
  return Invoke("_minus_scalar", {lhs}, Scalar(rhs));
}
NDArray operator-(double lhs, const NDArray& rhs) {
  return Invoke("_rminus_scalar", {rhs}, Scalar(lhs));
}

NDArray operator*(const NDArray& lhs, const NDArray& rhs) { return Combine("mul", lhs, rhs); }
NDArray operator*(const NDArray& lhs, double rhs) {
  return Invoke("_mul_scalar", {lhs}, Scalar(rhs));
}
NDArray operator*(double lhs, const NDArray& rhs) {
  return Invoke("_mul_scalar", {rhs}, Scalar(lhs));
}

NDArray operator/(const NDArray& lhs, const NDArray& rhs) { return Combine("div", lhs, rhs); }
NDArray operator/(const NDArray& lhs, double rhs) {
  return Invoke("_div_scalar", {lhs}, Scalar(rhs));
}
NDArray operator/(double lhs, const NDArray& rhs) {
  return Invoke("_rdiv_scalar", {rhs}, Scalar(lhs));
}

const NDArray& operator+=(const NDArray& lhs, const NDArray& rhs) {
  return Update("add", lhs, rhs);
}
const NDArray& operator+=(const NDArray& lhs, double rhs) {
  return Update("_plus_scalar", lhs, rhs);
}
const NDArray& operator-=(const NDArray& lhs, const NDArray& rhs) {
  return Update("sub", lhs, rhs);
}
const NDArray& operator-=(const NDArray& lhs, double rhs) {
  return Update("_minus_scalar", lhs, rhs);
}
const NDArray& operator*=(const NDArray& lhs, const NDArray& rhs) {
  return Update("mul", lhs, rhs);
}
const NDArray& operator*=(const NDArray& lhs, double rhs) {
  return Update("_mul_scalar", lhs, rhs);
}
const NDArray& operator/=(const NDArray& lhs, const NDArray& rhs) {
  return Update("div", lhs, rhs);
}
const NDArray& operator/=(const NDArray& lhs, double rhs) {
  return Update("_div_scalar", lhs, rhs);
}

Symbol operator-(const Symbol& operand) { return Apply("negative", {operand}); }

Symbol operator+(const Symbol& lhs, const Symbol& rhs) { return Apply("elemwise_add", {lhs, rhs}); }
Symbol operator+(const Symbol& lhs, double rhs) {
  return Apply("_plus_scalar", {lhs}, Scalar(rhs));
}
Symbol operator+(double lhs, const Symbol& rhs) {
  return Apply("_plus_scalar", {rhs}, Scalar(lhs));
}

Symbol operator-(const Symbol& lhs, const Symbol& rhs) { return Apply("elemwise_sub", {lhs, rhs}); }
Symbol operator-(const Symbol& lhs, double rhs) {
  return Apply("_minus_scalar", {lhs}, Scalar(rhs));
}
Symbol operator-(double lhs, const Symbol& rhs) {
  return Apply("_rminus_scalar", {rhs}, Scalar(lhs));
}

Symbol operator*(const Symbol& lhs, const Symbol& rhs) { return Apply("elemwise_mul", {lhs, rhs}); }
Symbol operator*(const Symbol& lhs, double rhs) { return Apply("_mul_scalar", {lhs}, Scalar(rhs)); }
Symbol operator*(double lhs, const Symbol& rhs) { return Apply("_mul_scalar", {rhs}, Scalar(lhs)); }

Symbol operator/(const Symbol& lhs, const Symbol& rhs) { return Apply("elemwise_div", {lhs, rhs}); }
Symbol operator/(const Symbol& lhs, double rhs) { return Apply("_div_scalar", {lhs}, Scalar(rhs)); }
Symbol operator/(double lhs, const Symbol& rhs) {
  return Apply("_rdiv_scalar", {rhs}, Scalar(lhs));
}

}  // namespace shoal
