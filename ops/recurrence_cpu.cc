#include <algorithm>

#include "ops/parallel.h"
#include "ops/recurrence.h"
#include "ops/small_product.h"
#include "ops/vector_math.h"

// A thread keeps to the same blocks of units at every step. Their weights then stay in its cache,
// and it applies the cell to a product that it has just made.

namespace shoal {
namespace {

using Mode = RnnParams::Mode;

constexpr int64_t kBlockUnits = 32;

int64_t CountBlocks(const RnnLayout& layout) {
  return (layout.units + kBlockUnits - 1) / kBlockUnits;
}

int64_t PanelFloats(const RnnLayout& layout) { return layout.gates * layout.units * kBlockUnits; }

struct Block {
  int64_t begin;
  int64_t end;
  float* panel;  // The weights that its products read, in rows of kBlockUnits.
};

template <class Body>
void ForEachBlock(const Recurrence& r, const Body& body) {
  const int64_t work = PanelFloats(r.layout) * r.layout.batch / 16;
  ParallelItems(CountBlocks(r.layout), work, [&r, &body](int64_t index) {
    const int64_t begin = index * kBlockUnits;
    body(Block{begin, std::min(r.layout.units, begin + kBlockUnits),
               r.panels + index * PanelFloats(r.layout)});
  });
}

template <class Body>
void ForEachUnit(const Block& block, const Body& body) {
  const int64_t begin = block.begin;
  const int64_t end = block.end;
#pragma omp simd
  for (int64_t unit = begin; unit < end; ++unit) body(unit);
}

void AddStateProducts(const Recurrence& r, const Block& block, int64_t order) {
  const int64_t units = r.layout.units;
  const int64_t height = r.layout.gates * units;
  for (int64_t gate = 0; gate < r.layout.gates; ++gate) {
    const bool apart = r.mode == Mode::kGru && gate == 2;
    float* result =
        apart ? r.memos + r.RowOf(order) * units : r.gates + r.RowOf(order) * height + gate * units;
    Multiply({.rows = r.layout.batch,
              .columns = block.end - block.begin,
              .depth = units,
              .left = r.StateBefore(order, 0),
              .left_row_stride = order == 0 ? units : r.layout.OutputWidth(),
              .right = block.panel + gate * units * kBlockUnits,
              .right_stride = kBlockUnits,
              .result = result + block.begin,
              .result_stride = apart ? units : height,
              .add = !apart});
  }
}

// Each loop holds one function, so that the processor can overlap many of its long chains.
void ApplyCells(const Recurrence& r, const Block& block, int64_t order) {
  const int64_t units = r.layout.units;
  const int64_t height = r.layout.gates * units;
  const auto activate = [&](int64_t gate, const auto& function) {
    const float* input_bias = r.input_bias + gate * units;
    const float* state_bias = r.state_bias + gate * units;
    for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
      float* x = r.gates + (r.RowOf(order) + sample) * height + gate * units;
      ForEachUnit(block, [=](int64_t u) { x[u] = function(x[u] + input_bias[u] + state_bias[u]); });
    }
  };
  const auto sigmoid = [](float x) { return VectorSigmoid(x); };
  const auto tanh = [](float x) { return VectorTanh(x); };
  if (r.mode == Mode::kRelu) activate(0, [](float x) { return x < 0 ? 0 : x; });
  if (r.mode == Mode::kTanh) activate(0, tanh);
  if (r.mode == Mode::kLstm) activate(2, tanh);
  for (int64_t gate = 0; r.layout.gates > 1 && gate < r.layout.gates; ++gate) {
    if (gate != 2) activate(gate, sigmoid);
  }

  for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
    const int64_t row = r.RowOf(order) + sample;
    float* gates = r.gates + row * height;
    float* state = r.output + row * r.layout.OutputWidth();
    if (r.mode == Mode::kLstm) {
      const float* before = r.CellBefore(order, sample);
      float* cell = r.memos + row * units;
      ForEachUnit(block, [=](int64_t u) {
        cell[u] = gates[units + u] * before[u] + gates[u] * gates[2 * units + u];
        state[u] = gates[3 * units + u] * VectorTanh(cell[u]);
      });
    } else if (r.mode == Mode::kGru) {
      const float* before = r.StateBefore(order, sample);
      const float* input_bias = r.input_bias + 2 * units;
      const float* state_bias = r.state_bias + 2 * units;
      float* memo = r.memos + row * units;
      ForEachUnit(block, [=](int64_t u) {
        memo[u] += state_bias[u];
        const float fresh = VectorTanh(gates[2 * units + u] + input_bias[u] + gates[u] * memo[u]);
        gates[2 * units + u] = fresh;
        state[u] = fresh + gates[units + u] * (before[u] - fresh);
      });
    } else {
      ForEachUnit(block, [=](int64_t u) { state[u] = gates[u]; });
    }
  }
}

// Leaves in the state's gradient what does not pass through the state's products.
void DifferentiateCells(const Recurrence& r, const RecurrenceGradients& g, const Block& block,
                        int64_t order, int64_t sample) {
  const int64_t units = r.layout.units;
  const int64_t row = r.RowOf(order) + sample;
  const int64_t first_gate = row * r.layout.gates * units;
  const float* gates = r.gates + first_gate;
  const float* dy = g.output + row * r.layout.OutputWidth();
  float* dh = g.state + sample * units;
  float* dx = g.input_products + first_gate;
  if (r.mode == Mode::kLstm) {
    const float* cell = r.memos + row * units;
    const float* before = r.CellBefore(order, sample);
    float* dc = g.cell + sample * units;
    ForEachUnit(block, [=](int64_t u) {
      const float in = gates[u];
      const float forget = gates[units + u];
      const float fresh = gates[2 * units + u];
      const float out = gates[3 * units + u];
      const float shown = VectorTanh(cell[u]);
      const float of_state = dh[u] + dy[u];
      const float of_cell = dc[u] + of_state * out * (1 - shown * shown);
      dx[u] = of_cell * fresh * in * (1 - in);
      dx[units + u] = of_cell * before[u] * forget * (1 - forget);
      dx[2 * units + u] = of_cell * in * (1 - fresh * fresh);
      dx[3 * units + u] = of_state * shown * out * (1 - out);
      dc[u] = of_cell * forget;
      dh[u] = 0;
    });
  } else if (r.mode == Mode::kGru) {
    const float* memo = r.memos + row * units;
    const float* before = r.StateBefore(order, sample);
    float* ds = g.state_products + first_gate;
    ForEachUnit(block, [=](int64_t u) {
      const float reset = gates[u];
      const float keep = gates[units + u];
      const float fresh = gates[2 * units + u];
      const float of_state = dh[u] + dy[u];
      const float of_fresh = of_state * (1 - keep) * (1 - fresh * fresh);
      dx[u] = ds[u] = of_fresh * memo[u] * reset * (1 - reset);
      dx[units + u] = ds[units + u] = of_state * (before[u] - fresh) * keep * (1 - keep);
      dx[2 * units + u] = of_fresh;
      ds[2 * units + u] = of_fresh * reset;
      dh[u] = of_state * keep;
    });
  } else {
    ForEachUnit(block, [=, relu = r.mode == Mode::kRelu ? 1.0F : 0.0F](int64_t u) {
      const float y = gates[u];
      const float relu_slope = y > 0 ? 1 : 0;
      dx[u] = (dh[u] + dy[u]) * (relu > 0 ? relu_slope : 1 - y * y);
      dh[u] = 0;
    });
  }
}

void AddToBias(const Recurrence& r, const Block& block, int64_t order, const float* products,
               float* bias) {
  const int64_t height = r.layout.gates * r.layout.units;
  for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
    for (int64_t start = 0; start < height; start += r.layout.units) {
      const float* row = products + (r.RowOf(order) + sample) * height + start;
      ForEachUnit(block, [=, sums = bias + start](int64_t u) { sums[u] += row[u]; });
    }
  }
}

void AddStateGradient(const Recurrence& r, const RecurrenceGradients& g, const Block& block,
                      int64_t order) {
  const int64_t height = r.layout.gates * r.layout.units;
  Multiply({.rows = r.layout.batch,
            .columns = block.end - block.begin,
            .depth = height,
            .left = g.state_products + r.RowOf(order) * height,
            .left_row_stride = height,
            .right = block.panel,
            .right_stride = kBlockUnits,
            .result = g.state + block.begin,
            .result_stride = r.layout.units,
            .add = true});
}

}  // namespace

int64_t Recurrence::PanelBytes(const RnnLayout& layout) {
  return CountBlocks(layout) * PanelFloats(layout) * int64_t{sizeof(float)};
}

void RunForwards(const Recurrence& r) {
  const int64_t units = r.layout.units;
  ForEachBlock(r, [&](const Block& block) {
    for (int64_t gate = 0; gate < r.layout.gates; ++gate) {
      const float* weights = r.state_weights + gate * units * units;
      for (int64_t k = 0; k < units; ++k) {
        float* row = block.panel + (gate * units + k) * kBlockUnits;
        for (int64_t u = block.begin; u < block.end; ++u) {
          row[u - block.begin] = weights[u * units + k];
        }
      }
    }
  });
  for (int64_t order = 0; order < r.layout.time; ++order) {
    ForEachBlock(r, [&](const Block& block) {
      AddStateProducts(r, block, order);
      ApplyCells(r, block, order);
    });
  }
}

void RunBackwards(const Recurrence& r, const RecurrenceGradients& g) {
  const int64_t height = r.layout.gates * r.layout.units;
  const bool two_products = g.state_products != g.input_products;
  std::fill_n(g.input_bias, height, 0.0F);
  std::fill_n(g.state_bias, height, 0.0F);
  ForEachBlock(r, [&](const Block& block) {
    for (int64_t k = 0; k < height; ++k) {
      const float* weights = r.state_weights + k * r.layout.units;
      std::copy(weights + block.begin, weights + block.end, block.panel + k * kBlockUnits);
    }
  });
  for (int64_t order = r.layout.time - 1; order >= 0; --order) {
    ForEachBlock(r, [&](const Block& block) {
      if (order + 1 < r.layout.time) AddStateGradient(r, g, block, order + 1);
      for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
        DifferentiateCells(r, g, block, order, sample);
      }
      AddToBias(r, block, order, g.input_products, g.input_bias);
      if (two_products) AddToBias(r, block, order, g.state_products, g.state_bias);
    });
  }
  ForEachBlock(r, [&](const Block& block) { AddStateGradient(r, g, block, 0); });
  if (!two_products) std::copy_n(g.input_bias, height, g.state_bias);
}

}  // namespace shoal
