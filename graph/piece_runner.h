#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "graph/partition.h"

namespace shoal {

// The executors of one piece. A micro-batch keeps a slot, with its arena, from Forward to Backward.
class PieceRunner {
 public:
  // `held` has the arrays of the piece's weights. The gradients of `shared` weights are begun by
  // another piece. All three references must outlive the runner.
  PieceRunner(const Partition& partition, const Partition::Piece& piece, const BindArrays& held,
              std::set<std::string> shared, BindOptions options, Engine& engine);

  // Binds, unless it has done so for this `shaped`, which must then last. `request` is for the
  // weights' gradients.
  Executor& Bind(int slot, const Graph& shaped, OpRequest request);
  // Makes that executor the slot's current one.
  Executor& Enter(int slot, const Graph& shaped, OpRequest request);
  Executor& current(int slot) { return *slots_.at(slot).current; }
  // Where the gradient that comes back by `link` waits for the slot's Backward.
  NDArray ReturnedGradient(int slot, int link, const TensorSpec& spec);

 private:
  struct Slot {
    std::map<std::pair<const Graph*, OpRequest>, Executor> executors;
    Executor* current = nullptr;
    ArrayMap rooms;  // Flat memory that serves every shape.
  };

  NDArray Room(Slot& slot, const std::string& name, const TensorSpec& spec) const;
  BindArrays ArraysFor(Slot& slot, const Graph& shaped, OpRequest request) const;

  const Partition& partition_;
  const Partition::Piece& piece_;
  const BindArrays& held_;
  std::set<std::string> shared_;
  BindOptions options_;
  Engine& engine_;
  std::map<int, Slot> slots_;
};

}  // namespace shoal
