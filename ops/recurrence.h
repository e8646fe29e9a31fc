#pragma once

#include "ops/rnn.h"

// The part of an RNN's CPU kernel that goes step by step.

namespace shoal {

// One direction of one layer. Matrices have a row for each step and sample, in the data's order.
struct Recurrence {
  // What both runs need in `panels`.
  static int64_t PanelBytes(const RnnLayout& layout);

  // The row of the first sample at the step that comes `order`-th in this direction.
  int64_t RowOf(int64_t order) const {
    return (reversed ? layout.time - 1 - order : order) * layout.batch;
  }
  // The state that a sample brings to that step. The last state is that before step `time`.
  const float* StateBefore(int64_t order, int64_t sample) const {
    if (order == 0) return first_state + sample * layout.units;
    return output + (RowOf(order - 1) + sample) * layout.OutputWidth();
  }
  const float* CellBefore(int64_t order, int64_t sample) const {
    if (order == 0) return first_cell + sample * layout.units;
    return memos + (RowOf(order - 1) + sample) * layout.units;
  }

  RnnLayout layout;
  RnnParams::Mode mode;
  bool reversed;
  const float* state_weights;
  const float* input_bias;
  const float* state_bias;
  const float* first_state;
  const float* first_cell;  // For an LSTM.
  // (rows, gates * units). RunForwards takes the input's products here, and leaves the gates'
  // values.
  float* gates;
  // (rows, units): an LSTM's cell, or the state's term in a GRU's third gate.
  float* memos;
  float* output;  // Its rows are OutputWidth() apart.
  float* panels;
};

struct RecurrenceGradients {
  const float* output;  // Laid out like the output.
  // (batch, units): the gradients of the last states going in, and of the first coming out.
  float* state;
  float* cell;
  // (rows, gates * units): of the input's products and of the state's, which differ only in a GRU
  // and are otherwise the same memory.
  float* input_products;
  float* state_products;
  // (gates * units).
  float* input_bias;
  float* state_bias;
};

void RunForwards(const Recurrence& recurrence);
void RunBackwards(const Recurrence& recurrence, const RecurrenceGradients& gradients);

}  // namespace shoal
