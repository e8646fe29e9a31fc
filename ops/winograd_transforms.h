#pragma once

#include <array>

#include "ops/lanes.h"

// Winograd's convolution of 6 values by a filter of 3 taps, or of 8 by one of 5, which gives four
// results from as many products as values. The operands go to 0, to pairs of points of opposite
// sign, and to infinity, are multiplied there, and come back:
//
//   results = EvaluateBack(Spread(values) * Evaluate(taps) * weights)
//
// Each function is linear and each `Back` is a transpose, so the same four give the gradients.
// Lanes hold the same pixel of several channels.

namespace shoal::winograd {

inline constexpr int kStep = 4;  // The results along each side of a tile.

constexpr int SideFor(int taps) { return kStep + taps - 1; }

template <int Side>
struct Points {
  static constexpr int kPairs = Side / 2 - 1;
  using Polynomial = std::array<double, kPairs + 1>;  // In x squared, from the constant up.

  // Of each pair. For six points, these round less than the usual 1 and 2.
  static constexpr double Positive(int pair) {
    return Side == 6 ? std::array{0.625, 1.5}[pair] : std::array{0.5, 1.0, 2.0}[pair];
  }

  // The polynomial that is zero at every pair but `except`.
  static constexpr Polynomial Zeros(int except) {
    Polynomial product{1};
    for (int pair = 0; pair < kPairs; ++pair) {
      for (int i = kPairs; i >= 0 && pair != except; --i) {
        product[i] = (i > 0 ? product[i - 1] : 0) - Positive(pair) * Positive(pair) * product[i];
      }
    }
    return product;
  }

  // Lagrange's denominator, inverted.
  static constexpr double Weight(int point) {
    if (point == Side - 1) return 1;
    if (point == 0) return 1 / Zeros(kPairs)[0];
    const int pair = (point - 1) / 2;
    double value = 0;
    for (int i = 0; i < kPairs; ++i) value += Zeros(pair)[i] * Power(pair, 2 * i + 2);
    return 0.5 / value;
  }

  static constexpr double Power(int pair, int exponent) {
    return exponent == 0 ? 1 : Positive(pair) * Power(pair, exponent - 1);
  }

  // Tables, so that unrolled loops have constant factors.
  template <class Entry>
  static constexpr auto Tabulate(const Entry& entry) {
    std::array<std::array<float, Side>, Side> table{};
    for (int i = 0; i < Side * Side; ++i) {
      table[i / Side][i % Side] = static_cast<float>(entry(i / Side, i % Side));
    }
    return table;
  }
};

// By pair and exponent.
template <int Side, class P = Points<Side>>
inline constexpr auto kPowers = P::Tabulate([](int pair, int i) {
  return pair < P::kPairs ? P::Power(pair, i) : 0;
});
// By the pair that is left out, if any, and then the term.
template <int Side, class P = Points<Side>>
inline constexpr auto kZeros = P::Tabulate([](int pair, int i) {
  return i <= P::kPairs ? P::Zeros(pair)[i] : 0;
});
// By a square's row and column.
template <int Side, class P = Points<Side>>
inline constexpr auto kWeights = P::Tabulate([](int i, int j) {
  return P::Weight(i) * P::Weight(j);
});

// Lagrange's numerators.
template <int Side>
struct Spread {
  static constexpr int kFrom = Side;
  static constexpr int kTo = Side;
  static constexpr int kPairs = Points<Side>::kPairs;

  static void Apply(const Lanes (&in)[kFrom], Lanes (&out)[kTo]) {
    const auto sum = [&](int except, int first, int terms, Lanes& total) {
      total = in[first + 2 * (terms - 1)];
      for (int i = 0; i + 1 < terms; ++i) total += kZeros<Side>[except][i] * in[first + 2 * i];
    };
    sum(kPairs, 0, kPairs + 1, out[0]);
    sum(kPairs, 1, kPairs + 1, out[Side - 1]);
    for (int pair = 0; pair < kPairs; ++pair) {
      Lanes even;
      Lanes odd;
      sum(pair, 2, kPairs, even);
      sum(pair, 1, kPairs, odd);
      out[2 * pair + 1] = even + kPowers<Side>[pair][1] * odd;
      out[2 * pair + 2] = even - kPowers<Side>[pair][1] * odd;
    }
  }
};

template <int Side>
struct SpreadBack {
  static constexpr int kFrom = Side;
  static constexpr int kTo = Side;
  static constexpr int kPairs = Points<Side>::kPairs;

  static void Apply(const Lanes (&in)[kFrom], Lanes (&out)[kTo]) {
    for (int i = 0; i <= kPairs; ++i) {
      out[2 * i] = kZeros<Side>[kPairs][i] * in[0];
      out[2 * i + 1] = kZeros<Side>[kPairs][i] * in[Side - 1];
    }
    for (int pair = 0; pair < kPairs; ++pair) {
      const Lanes even = in[2 * pair + 1] + in[2 * pair + 2];
      const Lanes odd = kPowers<Side>[pair][1] * (in[2 * pair + 1] - in[2 * pair + 2]);
      for (int i = 0; i < kPairs; ++i) {
        out[2 * i + 1] += kZeros<Side>[pair][i] * odd;
        out[2 * i + 2] += kZeros<Side>[pair][i] * even;
      }
    }
  }
};

// The polynomial with these coefficients, at each point.
template <int Side, int Terms>
struct Evaluate {
  static constexpr int kFrom = Terms;
  static constexpr int kTo = Side;

  static void Apply(const Lanes (&in)[kFrom], Lanes (&out)[kTo]) {
    out[0] = in[0];
    out[Side - 1] = in[Terms - 1];
    for (int pair = 0; pair < Points<Side>::kPairs; ++pair) {
      Lanes sums[2] = {in[0], kPowers<Side>[pair][1] * in[1]};  // The even terms, and the odd.
      for (int i = 2; i < Terms; ++i) sums[i % 2] += kPowers<Side>[pair][i] * in[i];
      out[2 * pair + 1] = sums[0] + sums[1];
      out[2 * pair + 2] = sums[0] - sums[1];
    }
  }
};

template <int Side, int Terms>
struct EvaluateBack {
  static constexpr int kFrom = Side;
  static constexpr int kTo = Terms;

  static void Apply(const Lanes (&in)[kFrom], Lanes (&out)[kTo]) {
    for (int pair = 0; pair < Points<Side>::kPairs; ++pair) {
      const Lanes sums[2] = {in[2 * pair + 1] + in[2 * pair + 2],
                             in[2 * pair + 1] - in[2 * pair + 2]};
      for (int i = 0; i < Terms; ++i) {
        const Lanes term = kPowers<Side>[pair][i] * sums[i % 2];
        out[i] = pair == 0 ? term : out[i] + term;
      }
    }
    out[0] += in[0];
    out[Terms - 1] += in[Side - 1];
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
