#pragma once

#include "engine/range.h"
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
  // The rows of those steps.
  Range RowsOf(Range steps) const {
    const int64_t first = RowOf(reversed ? steps.end - 1 : steps.begin);
    return {first, first + steps.size() * layout.batch};
  }
  // The state that a sample brings to that step. The last state is that before step `time`.
  const float* StateBefore(int64_t order, int64_t sample) const {
    if (order == 0) return first_state + sample * layout.units;
    return output + (RowOf(order - 1) + sample) * layout.OutputWidth();
  }

  RnnLayout layout;
  RnnParams::Mode mode;
  bool reversed;
  const float* state_weights;
  const float* state_bias;
  const float* first_state;
  const float* first_cell;  // For an LSTM.
  // What RunForwards saves for RunBackwards, in a layout of their own: (rows, gates * units) floats
  // for the gates, and (rows, units) for an LSTM's cell or the state's term in a GRU's third gate.
  float* gates;
  float* memos;
  float* output;  // Its rows are OutputWidth() apart.
  float* panels;
  // If set, each row's token. The input's products then have a row for each token instead.
  const int64_t* tokens;
  float* gathered;  // With tokens, (batch, units) floats of scratch.
};

struct RecurrenceGradients {
  const float* output;  // Laid out like the output.
  // (batch, units): the gradients of the last states going in, and of the first coming out.
  float* state;
  float* cell;
  // (the rows of one run, gates * units): of the input's products and of the state's, which differ
  // only in a GRU and are otherwise the same memory.
  float* input_products;
  float* state_products;
  // (gates * units), to which each run adds. The same memory if the products are.
  float* input_bias;
  float* state_bias;
  // With tokens, each run adds the input's products to their token's row here, and not to its bias.
  float* token_products;
};

// Each packs the panels for the runs of its name. Those must then cover all steps, in order.
void PrepareForwards(const Recurrence& recurrence);
void PrepareBackwards(const Recurrence& recurrence);

// `input_products` is (the rows of these steps or all tokens, gates * units). It includes both
// biases, but for the state's in a GRU's third gate.
void RunForwards(const Recurrence& recurrence, const float* input_products, Range steps);
void RunBackwards(const Recurrence& recurrence, const RecurrenceGradients& gradients, Range steps);

// Of an LSTM that has run, as (batch, units).
void CopyLastCells(const Recurrence& recurrence, float* cells);

}  // namespace shoal
