#pragma once

#include <array>

// Winograd's convolution of six values by a filter of 3 or 5 taps, which gives 4 or 2 results from
// six products. The operands go to the points 0, a, -a, b, -b and infinity, are multiplied there,
// and come back:
//
//   results = EvaluateBack(Spread(values) * Evaluate(taps) * kWeights)
//
// Each function is linear and each `Back` is a transpose, so the same four give the gradients.

namespace shoal::winograd {

inline constexpr int kSide = 6;
inline constexpr int kPoints = kSide * kSide;
inline constexpr int kLanes = 8;

// The same pixel of several channels.
using Lanes [[gnu::vector_size(kLanes * sizeof(float))]] = float;

// These round less than the usual 1 and 2.
inline constexpr float kA = 0.625F;
inline constexpr float kB = 1.5F;
inline constexpr float kA2 = kA * kA;
inline constexpr float kB2 = kB * kB;

// Lagrange's denominators, inverted.
inline constexpr std::array<double, kSide> kWeights = {
    1.0 / (kA2 * kB2),         0.5 / (kA2 * (kA2 - kB2)), 0.5 / (kA2 * (kA2 - kB2)),
    0.5 / (kB2 * (kB2 - kA2)), 0.5 / (kB2 * (kB2 - kA2)), 1};

// Lagrange's numerators.
struct Spread {
  static constexpr int kFrom = kSide;
  static constexpr int kTo = kSide;

  static void Apply(const Lanes (&in)[kFrom], Lanes (&out)[kTo]) {
    const Lanes even_a = in[4] - kB2 * in[2];
    const Lanes odd_a = kA * (in[3] - kB2 * in[1]);
    const Lanes even_b = in[4] - kA2 * in[2];
    const Lanes odd_b = kB * (in[3] - kA2 * in[1]);
    out[0] = kA2 * kB2 * in[0] - (kA2 + kB2) * in[2] + in[4];
    out[1] = even_a + odd_a;
    out[2] = even_a - odd_a;
    out[3] = even_b + odd_b;
    out[4] = even_b - odd_b;
    out[5] = kA2 * kB2 * in[1] - (kA2 + kB2) * in[3] + in[5];
  }
};

struct SpreadBack {
  static constexpr int kFrom = kSide;
  static constexpr int kTo = kSide;

  static void Apply(const Lanes (&in)[kFrom], Lanes (&out)[kTo]) {
    const Lanes even_a = in[1] + in[2];
    const Lanes odd_a = kA * (in[1] - in[2]);
    const Lanes even_b = in[3] + in[4];
    const Lanes odd_b = kB * (in[3] - in[4]);
    out[0] = kA2 * kB2 * in[0];
    out[1] = kA2 * kB2 * in[5] - kB2 * odd_a - kA2 * odd_b;
    out[2] = -(kA2 + kB2) * in[0] - kB2 * even_a - kA2 * even_b;
    out[3] = odd_a + odd_b - (kA2 + kB2) * in[5];
    out[4] = in[0] + even_a + even_b;
    out[5] = in[5];
  }
};

constexpr float Power(float base, int exponent) {
  float power = 1;
  for (int i = 0; i < exponent; ++i) power *= base;
  return power;
}

// The polynomial with these coefficients, at each point.
template <int Terms>
struct Evaluate {
  static constexpr int kFrom = Terms;
  static constexpr int kTo = kSide;

  static void Apply(const Lanes (&in)[kFrom], Lanes (&out)[kTo]) {
    // The even terms, and the odd ones.
    Lanes at_a[2] = {in[0], kA * in[1]};
    Lanes at_b[2] = {in[0], kB * in[1]};
    for (int i = 2; i < Terms; ++i) {
      at_a[i % 2] += Power(kA, i) * in[i];
      at_b[i % 2] += Power(kB, i) * in[i];
    }
    out[0] = in[0];
    out[1] = at_a[0] + at_a[1];
    out[2] = at_a[0] - at_a[1];
    out[3] = at_b[0] + at_b[1];
    out[4] = at_b[0] - at_b[1];
    out[5] = in[Terms - 1];
  }
};

template <int Terms>
struct EvaluateBack {
  static constexpr int kFrom = kSide;
  static constexpr int kTo = Terms;

  static void Apply(const Lanes (&in)[kFrom], Lanes (&out)[kTo]) {
    const Lanes at_a[2] = {in[1] + in[2], in[1] - in[2]};
    const Lanes at_b[2] = {in[3] + in[4], in[3] - in[4]};
    for (int i = 0; i < Terms; ++i) {
      out[i] = Power(kA, i) * at_a[i % 2] + Power(kB, i) * at_b[i % 2];
    }
    out[0] += in[0];
    out[Terms - 1] += in[5];
  }
};

// Applies one of the above along both axes of a square. `read` and `write` take a row, a column and
// a reference to the lanes.
template <class Transform, class Read, class Write>
void TransformSquare(const Read& read, const Write& write) {
  constexpr int kFrom = Transform::kFrom;
  constexpr int kTo = Transform::kTo;
  Lanes halfway[kTo][kFrom];
  for (int row = 0; row < kFrom; ++row) {
    Lanes in[kFrom];
    Lanes out[kTo];
    for (int column = 0; column < kFrom; ++column) read(row, column, in[column]);
    Transform::Apply(in, out);
    for (int column = 0; column < kTo; ++column) halfway[column][row] = out[column];
  }
  for (int column = 0; column < kTo; ++column) {
    Lanes out[kTo];
    Transform::Apply(halfway[column], out);
    for (int row = 0; row < kTo; ++row) write(row, column, out[row]);
  }
}

}  // namespace shoal::winograd
