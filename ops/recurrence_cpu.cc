#include <algorithm>
#include <array>

#include "engine/rounding.h"
#include "ops/panels.h"
#include "ops/parallel.h"
#include "ops/recurrence.h"
#include "ops/small_product.h"
#include "ops/vector_math.h"

// A thread keeps to the same blocks of units at every step. Their weights then stay in its cache,
// and it applies the cell to a product that it has just made.

namespace shoal {
namespace {

using Mode = RnnParams::Mode;

constexpr int64_t kBlockUnits = 2 * kPanelColumns;

int64_t CountBlocks(const RnnLayout& layout) { return DivideUp(layout.units, kBlockUnits); }
int64_t GateFloats(const RnnLayout& layout) { return layout.units * kBlockUnits; }

// Where a step starts in the products of its run.
int64_t StepAt(const Recurrence& r, Range steps, int64_t order) {
  return (r.RowOf(order) - r.RowsOf(steps).begin) * r.layout.gates * r.layout.units;
}

struct Block {
  int64_t width() const { return end - begin; }

  int64_t begin;
  int64_t end;
  float* panels;  // The weights that its products read, for each gate in turn.
};

// At odd steps a thread takes its blocks from the end, and so starts with weights that are still in
// its cache even if they do not all fit.
template <class Body>
void ForEachBlock(const Recurrence& r, int64_t order, const Body& body) {
  const int64_t floats = r.layout.gates * GateFloats(r.layout);
  ParallelRanges(CountBlocks(r.layout), floats * (r.layout.batch + 4) / 16,
                 [&r, &body, order, floats](int64_t first, int64_t end) {
                   for (int64_t i = first; i < end; ++i) {
                     const int64_t index = order % 2 == 0 ? i : first + end - 1 - i;
                     const int64_t begin = index * kBlockUnits;
                     body(Block{begin, std::min(r.layout.units, begin + kBlockUnits),
                                r.panels + index * floats});
                   }
                 });
}

// A block's values at one step. Each is a (batch, width) matrix of its own, because rows that lie a
// power of two apart would make the processor take each load for one of the last stores.
struct Cells {
  Cells(const Recurrence& r, const Block& block, int64_t order)
      : size(r.layout.batch * block.width()),
        gates(r.gates +
              (r.RowOf(order) * r.layout.units + block.begin * r.layout.batch) * r.layout.gates),
        memos(r.layout.gates == 1 ? nullptr : r.memos + (gates - r.gates) / r.layout.gates) {}

  float* gate(int64_t index) const { return gates + index * size; }

  int64_t size;
  float* gates;
  float* memos;
};

// An LSTM's cells of one block, for each sample.
struct CellRows {
  const float* of(int64_t sample) const { return first + sample * stride; }

  const float* first;
  int64_t stride;
};

CellRows CellsBefore(const Recurrence& r, const Block& block, int64_t order) {
  if (order == 0) return {r.first_cell + block.begin, r.layout.units};
  return {Cells(r, block, order - 1).memos, block.width()};
}

template <class Body>
void ForEachLane(int64_t count, const Body& body) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) body(i);
}

// A step's products with the input, for each sample.
struct InputRows {
  const float* of(int64_t sample) const {
    return first + (tokens != nullptr ? tokens[sample] : sample) * stride;
  }

  const float* first;
  int64_t stride;
  const int64_t* tokens;
};

void AddStateProducts(const Recurrence& r, const Block& block, int64_t order,
                      const InputRows& inputs) {
  const int64_t units = r.layout.units;
  const Cells cells(r, block, order);
  for (int64_t gate = 0; gate < r.layout.gates; ++gate) {
    const bool apart = r.mode == Mode::kGru && gate == 2;
    const int64_t column = gate * units + block.begin;
    SmallProduct product{.rows = r.layout.batch,
                         .columns = block.width(),
                         .depth = units,
                         .left = r.StateBefore(order, 0),
                         .left_row_stride = order == 0 ? units : r.layout.OutputWidth(),
                         .right = block.panels + gate * GateFloats(r.layout),
                         .right_stride = kPanelColumns,
                         .right_panel_stride = units * kPanelColumns,
                         .result = apart ? cells.memos : cells.gate(gate),
                         .result_stride = block.width(),
                         .start = (apart ? r.state_bias : inputs.first) + column,
                         .start_stride = apart ? 0 : inputs.stride};
    if (inputs.tokens != nullptr && !apart) {
      float* gathered = r.gathered + block.begin * r.layout.batch;
      for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
        CopyRow(inputs.of(sample) + column, block.width(), gathered + sample * block.width());
      }
      product.start = gathered;
      product.start_stride = block.width();
    }
    Multiply(product);
  }
}

// Each loop holds one function, so that the processor can overlap many of its long chains.
void ApplyCells(const Recurrence& r, const Block& block, int64_t order, const InputRows& inputs) {
  const Cells cells(r, block, order);
  for (int64_t gate = 0; gate < r.layout.gates; ++gate) {
    float* x = cells.gate(gate);
    if (r.mode == Mode::kRelu) {
      ForEachLane(cells.size, [=](int64_t i) { x[i] = x[i] < 0 ? 0 : x[i]; });
    } else if (r.mode == Mode::kTanh || (r.mode == Mode::kLstm && gate == 2)) {
      ForEachLane(cells.size, [=](int64_t i) { x[i] = VectorTanh(x[i]); });
    } else if (gate != 2) {
      ForEachLane(cells.size, [=](int64_t i) { x[i] = VectorSigmoid(x[i]); });
    }
  }

  const int64_t width = block.width();
  const int64_t size = cells.size;
  const CellRows earlier = r.mode == Mode::kLstm ? CellsBefore(r, block, order) : CellRows{};
  for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
    float* gates = cells.gates + sample * width;
    float* state = r.output + (r.RowOf(order) + sample) * r.layout.OutputWidth() + block.begin;
    if (r.mode == Mode::kLstm) {
      const float* before = earlier.of(sample);
      float* cell = cells.memos + sample * width;
      ForEachLane(width, [=](int64_t u) {
        cell[u] = gates[size + u] * before[u] + gates[u] * gates[2 * size + u];
        state[u] = gates[3 * size + u] * VectorTanh(cell[u]);
      });
    } else if (r.mode == Mode::kGru) {
      const float* before = r.StateBefore(order, sample) + block.begin;
      const float* input = inputs.of(sample) + 2 * r.layout.units + block.begin;
      const float* memo = cells.memos + sample * width;
      ForEachLane(width, [=](int64_t u) {
        const float fresh = VectorTanh(input[u] + gates[u] * memo[u]);
        gates[2 * size + u] = fresh;
        state[u] = fresh + gates[size + u] * (before[u] - fresh);
      });
    } else {
      CopyRow(gates, width, state);
    }
  }
}

// Leaves in the state's gradient what does not pass through the state's products. `step_at` is
// where the step starts in the gradients of the products.
void DifferentiateCells(const Recurrence& r, const RecurrenceGradients& g, const Block& block,
                        int64_t order, int64_t step_at) {
  const Cells cells(r, block, order);
  const int64_t units = r.layout.units;
  const int64_t width = block.width();
  const int64_t size = cells.size;
  const CellRows earlier = r.mode == Mode::kLstm ? CellsBefore(r, block, order) : CellRows{};
  for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
    const int64_t first_gate = step_at + sample * r.layout.gates * units + block.begin;
    const float* gates = cells.gates + sample * width;
    const float* dy = g.output + (r.RowOf(order) + sample) * r.layout.OutputWidth() + block.begin;
    float* dh = g.state + sample * units + block.begin;
    float* dx = g.input_products + first_gate;
    if (r.mode == Mode::kLstm) {
      const float* cell = cells.memos + sample * width;
      const float* before = earlier.of(sample);
      float* dc = g.cell + sample * units + block.begin;
      ForEachLane(width, [=](int64_t u) {
        const float in = gates[u];
        const float forget = gates[size + u];
        const float fresh = gates[2 * size + u];
        const float out = gates[3 * size + u];
        const float shown = VectorTanh(cell[u]);
        const float of_state = dh[u] + dy[u];
        const float of_cell = dc[u] + of_state * out * (1 - shown * shown);
        const float earlier_cell = before[u];
        dx[u] = of_cell * fresh * in * (1 - in);
        dx[units + u] = of_cell * earlier_cell * forget * (1 - forget);
        dx[2 * units + u] = of_cell * in * (1 - fresh * fresh);
        dx[3 * units + u] = of_state * shown * out * (1 - out);
        dc[u] = of_cell * forget;
        dh[u] = 0;
      });
    } else if (r.mode == Mode::kGru) {
      const float* memo = cells.memos + sample * width;
      const float* before = r.StateBefore(order, sample) + block.begin;
      float* ds = g.state_products + first_gate;
      ForEachLane(width, [=](int64_t u) {
        const float reset = gates[u];
        const float keep = gates[size + u];
        const float fresh = gates[2 * size + u];
        const float of_state = dh[u] + dy[u];
        const float of_fresh = of_state * (1 - keep) * (1 - fresh * fresh);
        dx[u] = ds[u] = of_fresh * memo[u] * reset * (1 - reset);
        dx[units + u] = ds[units + u] = of_state * (before[u] - fresh) * keep * (1 - keep);
        dx[2 * units + u] = of_fresh;
        ds[2 * units + u] = of_fresh * reset;
        dh[u] = of_state * keep;
      });
    } else {
      ForEachLane(width, [=, relu = r.mode == Mode::kRelu ? 1.0F : 0.0F](int64_t u) {
        const float y = gates[u];
        const float relu_slope = y > 0 ? 1 : 0;
        dx[u] = (dh[u] + dy[u]) * (relu > 0 ? relu_slope : 1 - y * y);
        dh[u] = 0;
      });
    }
  }
}

void AddToBias(const Recurrence& r, const Block& block, const float* products, float* bias) {
  const int64_t height = r.layout.gates * r.layout.units;
  for (int64_t start = block.begin; start < height; start += r.layout.units) {
    ForLaneGroups(block.width(), [&]<int Width>(int64_t first) {
      std::array<float, Width> sums{};
      for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
        const float* row = products + sample * height + start + first;
        ForEachLane(Width, [&](int64_t u) { sums[u] += row[u]; });
      }
      ForEachLane(Width, [&](int64_t u) { bias[start + first + u] += sums[u]; });
    });
  }
}

void AddToTokens(const Recurrence& r, const Block& block, int64_t order, const float* products,
                 float* token_products) {
  const int64_t height = r.layout.gates * r.layout.units;
  for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
    const float* row = products + sample * height;
    float* sums = token_products + r.tokens[r.RowOf(order) + sample] * height;
    for (int64_t start = block.begin; start < height; start += r.layout.units) {
      ForEachLane(block.width(), [=](int64_t u) { sums[start + u] += row[start + u]; });
    }
  }
}

// A block's share of the output's gradient is in pieces too short for the processor to foresee.
// GCC drops the call of a function that only prefetches.
[[gnu::always_inline]] inline void PrefetchOutputGradient(const Recurrence& r,
                                                          const RecurrenceGradients& g,
                                                          const Block& block, int64_t order) {
  for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
    const float* dy = g.output + (r.RowOf(order) + sample) * r.layout.OutputWidth();
    for (int64_t u = block.begin; u < block.end; u += 2 * kLanes) __builtin_prefetch(dy + u);
  }
}

void AddStateGradient(const Recurrence& r, const Block& block, const float* products,
                      float* state) {
  const int64_t units = r.layout.units;
  for (int64_t gate = 0; gate < r.layout.gates; ++gate) {
    Multiply({.rows = r.layout.batch,
              .columns = block.width(),
              .depth = units,
              .left = products + gate * units,
              .left_row_stride = r.layout.gates * units,
              .right = block.panels + gate * GateFloats(r.layout),
              .right_stride = kPanelColumns,
              .right_panel_stride = units * kPanelColumns,
              .result = state + block.begin,
              .result_stride = units,
              .start = state + block.begin,
              .start_stride = units});
  }
}

}  // namespace

int64_t Recurrence::PanelBytes(const RnnLayout& layout) {
  return CountBlocks(layout) * layout.gates * GateFloats(layout) * int64_t{sizeof(float)};
}

void PrepareForwards(const Recurrence& r) {
  const int64_t units = r.layout.units;
  ForEachBlock(r, 0, [&](const Block& block) {
    for (int64_t gate = 0; gate < r.layout.gates; ++gate) {
      PackPanelsTransposing(r.state_weights + (gate * units + block.begin) * units, units, units,
                            block.width(), block.panels + gate * GateFloats(r.layout));
    }
  });
}

void PrepareBackwards(const Recurrence& r) {
  const int64_t units = r.layout.units;
  ForEachBlock(r, 0, [&](const Block& block) {
    for (int64_t gate = 0; gate < r.layout.gates; ++gate) {
      PackPanels(r.state_weights + gate * units * units + block.begin, units, units, block.width(),
                 block.panels + gate * GateFloats(r.layout));
    }
  });
}

void RunForwards(const Recurrence& r, const float* input_products, Range steps) {
  for (int64_t order = steps.begin; order < steps.end; ++order) {
    InputRows inputs{input_products, r.layout.gates * r.layout.units, r.tokens};
    if (r.tokens != nullptr) {
      inputs.tokens += r.RowOf(order);
    } else {
      inputs.first += StepAt(r, steps, order);
    }
    ForEachBlock(r, order, [&](const Block& block) {
      AddStateProducts(r, block, order, inputs);
      ApplyCells(r, block, order, inputs);
    });
  }
}

void RunBackwards(const Recurrence& r, const RecurrenceGradients& g, Range steps) {
  // A step's product needs every block's cells, so it waits for the next turn of this loop.
  for (int64_t order = steps.end - 1; order >= steps.begin - 1; --order) {
    ForEachBlock(r, order, [&](const Block& block) {
      if (order >= steps.begin) PrefetchOutputGradient(r, g, block, order);
      if (order + 1 < steps.end) {
        AddStateGradient(r, block, g.state_products + StepAt(r, steps, order + 1), g.state);
      }
      if (order < steps.begin) return;
      const int64_t at = StepAt(r, steps, order);
      DifferentiateCells(r, g, block, order, at);
      if (r.tokens != nullptr) {
        AddToTokens(r, block, order, g.input_products + at, g.token_products);
      } else {
        AddToBias(r, block, g.input_products + at, g.input_bias);
      }
      if (g.state_bias != g.input_bias) AddToBias(r, block, g.state_products + at, g.state_bias);
    });
  }
}

void CopyLastCells(const Recurrence& r, float* cells) {
  for (int64_t begin = 0; begin < r.layout.units; begin += kBlockUnits) {
    const Block block{begin, std::min(r.layout.units, begin + kBlockUnits)};
    const CellRows last = CellsBefore(r, block, r.layout.time);
    for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
      std::copy_n(last.of(sample), block.width(), cells + sample * r.layout.units + begin);
    }
  }
}

}  // namespace shoal
