#pragma once

#include <cudnn.h>

#include <array>
#include <cstdint>
#include <vector>

namespace shoal::simulator {

// One layer by the equations in cuDNN's documentation, on the host's memory.
struct RnnLayer {
  using Values = std::vector<double>;

  // The operands, or their gradients. The states are h and c.
  struct Inputs {
    Values x;
    std::array<Values, 2> states;
    Values weights;
  };
  struct Outputs {
    Values y;
    std::array<Values, 2> states;
  };

  int gates() const { return mode == CUDNN_LSTM ? 4 : (mode == CUDNN_GRU ? 3 : 1); }
  int64_t Depth(int matrix) const { return matrix < gates() ? inputs : units; }
  // The order of the weights is cuDNN's secret, so this one is unlike MXNet's: each matrix is
  // followed by its bias and by a gap.
  int64_t MatrixAt(int direction, int matrix) const;
  int64_t BiasAt(int direction, int matrix) const {
    return MatrixAt(direction, matrix) + units * Depth(matrix);
  }
  int64_t CountWeights() const { return MatrixAt(directions, 0); }

  Outputs Forward(const Inputs& in) const;
  Inputs Backward(const Inputs& in, const Outputs& gradients) const;

  cudnnRNNMode_t mode;
  int directions;
  int64_t inputs;
  int64_t units;
  int64_t time = 0;
  int64_t batch = 0;
};

}  // namespace shoal::simulator
