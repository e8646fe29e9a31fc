#include "gpu/simulator/rnn_layer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace shoal::simulator {
namespace {

using Values = RnnLayer::Values;

// What one unit is given: the result of each matrix with its bias, and last h and c.
using UnitInputs = std::array<double, 10>;
constexpr int kH = 8;
constexpr int kC = 9;

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// The new h and c.
std::array<double, 2> Cell(cudnnRNNMode_t mode, const UnitInputs& v) {
  if (mode == CUDNN_RNN_RELU) return {std::max(0.0, v[0] + v[1]), 0};
  if (mode == CUDNN_RNN_TANH) return {std::tanh(v[0] + v[1]), 0};
  if (mode == CUDNN_GRU) {
    const double update = Sigmoid(v[1] + v[4]);
    return {(1 - update) * std::tanh(v[2] + Sigmoid(v[0] + v[3]) * v[5]) + update * v[kH], 0};
  }
  const double c = Sigmoid(v[1] + v[5]) * v[kC] + Sigmoid(v[0] + v[4]) * std::tanh(v[2] + v[6]);
  return {Sigmoid(v[3] + v[7]) * std::tanh(c), c};
}

// By central differences, so that no derivative is shared with the kernels under test.
UnitInputs CellGradient(cudnnRNNMode_t mode, const UnitInputs& v, double dh, double dc) {
  constexpr double kStep = 1e-6;
  UnitInputs gradient{};
  for (size_t i = 0; i < v.size(); ++i) {
    for (const double sign : {1, -1}) {
      UnitInputs moved = v;
      moved[i] += sign * kStep;
      const auto [h, c] = Cell(mode, moved);
      gradient[i] += sign * (h * dh + c * dc) / (2 * kStep);
    }
  }
  return gradient;
}

// One sample in one direction.
struct Walk {
  int64_t Row(int64_t step) const {
    return (direction == 0 ? step : layer.time - 1 - step) * layer.batch + sample;
  }
  int64_t StateAt() const { return (direction * layer.batch + sample) * layer.units; }
  int64_t OutputAt(int64_t step) const {
    return (Row(step) * layer.directions + direction) * layer.units;
  }

  // Returns what each unit was given at each step.
  std::vector<std::vector<UnitInputs>> Forward(const RnnLayer::Inputs& in,
                                               RnnLayer::Outputs& out) const {
    double* h = &out.states[0][StateAt()];
    double* c = &out.states[1][StateAt()];
    std::vector given(layer.time, std::vector<UnitInputs>(layer.units));
    for (int64_t step = 0; step < layer.time; ++step) {
      for (int matrix = 0; matrix < 2 * layer.gates(); ++matrix) {
        const double* vector = matrix < layer.gates() ? &in.x[Row(step) * layer.inputs] : h;
        const int64_t depth = layer.Depth(matrix);
        const double* rows = &in.weights[layer.MatrixAt(direction, matrix)];
        const double* bias = &in.weights[layer.BiasAt(direction, matrix)];
        for (int64_t unit = 0; unit < layer.units; ++unit) {
          given[step][unit][matrix] =
              std::inner_product(vector, vector + depth, rows + unit * depth, bias[unit]);
        }
      }
      for (int64_t unit = 0; unit < layer.units; ++unit) {
        given[step][unit][kH] = h[unit];
        given[step][unit][kC] = c[unit];
        const std::array<double, 2> next = Cell(layer.mode, given[step][unit]);
        out.y[OutputAt(step) + unit] = h[unit] = next[0];
        c[unit] = next[1];
      }
    }
    return given;
  }

  void StepBack(const RnnLayer::Inputs& in, const Values& dy, int64_t step,
                const std::vector<UnitInputs>& given, RnnLayer::Inputs& gradients) const {
    double* dh = &gradients.states[0][StateAt()];
    double* dc = &gradients.states[1][StateAt()];
    std::vector<UnitInputs> slopes;
    for (int64_t unit = 0; unit < layer.units; ++unit) {
      slopes.push_back(
          CellGradient(layer.mode, given[unit], dh[unit] + dy[OutputAt(step) + unit], dc[unit]));
      dh[unit] = slopes[unit][kH];
      dc[unit] = slopes[unit][kC];
    }
    for (int matrix = 0; matrix < 2 * layer.gates(); ++matrix) {
      const bool of_x = matrix < layer.gates();
      const int64_t x_at = Row(step) * layer.inputs;
      int64_t weight = layer.MatrixAt(direction, matrix);
      for (int64_t unit = 0; unit < layer.units; ++unit) {
        const double slope = slopes[unit][matrix];
        gradients.weights[layer.BiasAt(direction, matrix) + unit] += slope;
        for (int64_t k = 0; k < layer.Depth(matrix); ++k, ++weight) {
          gradients.weights[weight] += slope * (of_x ? in.x[x_at + k] : given[k][kH]);
          (of_x ? gradients.x[x_at + k] : dh[k]) += slope * in.weights[weight];
        }
      }
    }
  }

  const RnnLayer& layer;
  int direction;
  int64_t sample;
};

}  // namespace

int64_t RnnLayer::MatrixAt(int direction, int matrix) const {
  int64_t offset = 0;
  for (int i = 0; i < direction * 2 * gates() + matrix; ++i) {
    offset += units * (Depth(i % (2 * gates())) + 1) + 3;
  }
  return offset;
}

RnnLayer::Outputs RnnLayer::Forward(const Inputs& in) const {
  Outputs out{Values(time * batch * directions * units), in.states};
  for (int direction = 0; direction < directions; ++direction) {
    for (int64_t sample = 0; sample < batch; ++sample)
      Walk{*this, direction, sample}.Forward(in, out);
  }
  return out;
}

RnnLayer::Inputs RnnLayer::Backward(const Inputs& in, const Outputs& gradients) const {
  Outputs out{Values(gradients.y.size()), in.states};
  Inputs result{Values(in.x.size()), gradients.states, Values(in.weights.size())};
  for (int direction = 0; direction < directions; ++direction) {
    for (int64_t sample = 0; sample < batch; ++sample) {
      const Walk walk{*this, direction, sample};
      const auto given = walk.Forward(in, out);
      for (int64_t step = time - 1; step >= 0; --step) {
        walk.StepBack(in, gradients.y, step, given[step], result);
      }
    }
  }
  return result;
}

}  // namespace shoal::simulator
