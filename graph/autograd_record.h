#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "graph/record.h"

namespace shoal {

// A marked variable, or an array that a recorded call took as a constant.
struct AutogradLeaf final : Record {
  explicit AutogradLeaf(const NDArray& array);

  // These two tell which array it was, without keeping its memory.
  Var var;
  int64_t offset;

  OpRequest request = OpRequest::kNull;
  NDArray gradient;  // Detached, as all arrays in records are: a trace would make a cycle.

  // If it stands for some rows of a variable that has a row_sparse gradient.
  std::optional<SparseMark> part_of;
  std::vector<int64_t> rows;
};

// An operand that Backward reads.
struct SavedArray {
  NDArray array;  // Null if it does not.
  uint64_t version = 0;
};

struct AutogradCall final : Record {
  // Lets go of all but the call's name and shapes.
  void Release();

  bool released = false;
  // The rest is empty unless the call is differentiated.
  std::shared_ptr<CallKernel> kernel;
  std::vector<SavedArray> saved_inputs;
  std::vector<SavedArray> saved_outputs;
  std::vector<NDArray> aux_states;
};

// Whether it ties the array to a variable, or to a call that Backward has not released.
bool IsLive(const RecordTie& tie);
// Throws if Backward has released the record.
void RequireRetained(const char* caller, const Record& record);

// The edge to an array that is a variable or a recorded result, or a view of one. Throws if it is
// a result that has been overwritten since.
std::optional<RecordEdge> FindAutogradEdge(const NDArray& array);
// The same for the heads of a pass, which must have one.
std::vector<RecordEdge> HeadEdges(const char* caller, const std::vector<NDArray>& heads);
// Whether a gradient along the edge would reach a variable.
bool WantsGradient(const RecordEdge& edge);

// Runs the call, and records it if any input is a variable or a recorded result.
std::vector<NDArray> RunRecordedCall(const CallRequest& request);

}  // namespace shoal
