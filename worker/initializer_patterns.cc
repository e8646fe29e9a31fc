#include "worker/initializer_patterns.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

double Dot(std::span<const double> a, std::span<const double> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

// Modified Gram-Schmidt, whose error in float64 is far below float32's rounding.
std::vector<float> Orthogonalize(std::vector<float> matrix, const Shape& shape, double scale) {
  if (matrix.empty()) return matrix;
  const int64_t rows = shape[0];
  const int64_t columns = shape.size() / rows;
  const int64_t length = std::max(rows, columns);
  std::vector<std::vector<double>> basis;
  for (int64_t next = 0; next < std::min(rows, columns); ++next) {
    const auto element = [&](int64_t i) -> float& {
      return matrix[rows <= columns ? next * columns + i : i * columns + next];
    };
    std::vector<double> vector(length);
    for (int64_t i = 0; i < length; ++i) vector[i] = element(i);
    for (const std::vector<double>& earlier : basis) {
      const double overlap = Dot(vector, earlier);
      for (int64_t i = 0; i < length; ++i) vector[i] -= overlap * earlier[i];
    }
    const double norm = std::sqrt(Dot(vector, vector));
    Require(norm > 0, "the random matrix is singular; use another seed");
    for (int64_t i = 0; i < length; ++i) {
      vector[i] /= norm;
      element(i) = static_cast<float>(scale * vector[i]);
    }
    basis.push_back(std::move(vector));
  }
  return matrix;
}

std::vector<float> BilinearKernels(const Shape& shape) {
  Require(shape.ndim() == 4, "it needs four axes, but the shape is ", shape);
  const int64_t factor = (shape[3] + 1) / 2;
  const auto tent = [factor](int64_t at) {
    const double centre = (2.0 * factor - 1 - factor % 2) / (2.0 * factor);
    return 1 - std::abs(static_cast<double>(at) / factor - centre);
  };
  std::vector<float> values(shape.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = static_cast<float>(tent(i % shape[3]) * tent(i / shape[3] % shape[2]));
  }
  return values;
}

std::vector<float> LstmBias(const Shape& shape, float forget_bias) {
  Require(shape.ndim() > 0 && shape[0] % 4 == 0,
          "it needs four gates of one size along the first axis, but the shape is ", shape);
  std::vector<float> values(shape.size());
  const int64_t gate = shape.size() / 4;
  std::fill_n(values.begin() + gate, gate, forget_bias);
  return values;
}

}  // namespace shoal
