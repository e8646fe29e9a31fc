#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "engine/array_trace.h"
#include "graph/call.h"

// What autograd and deferred compute share: a graph of direct calls, and arrays' ties to it.

namespace shoal {

struct Record;

// An output of a record, or a view of one.
struct RecordEdge {
  std::shared_ptr<Record> record;
  int index = 0;
  int64_t offset = 0;  // In elements.
  Shape shape;
};

// A call, or a leaf: an array that no recorded call made.
struct Record {
  Record() = default;
  Record(const Record&) = delete;
  Record& operator=(const Record&) = delete;
  // Frees a long chain of inputs without recursion.
  virtual ~Record();

  bool is_leaf() const { return call.plan == nullptr; }
  const Shape& ShapeOf(int output) const;

  Call call;
  std::vector<RecordEdge> inputs;  // The arguments, and then the auxiliary states.
  Shape leaf_shape;
};

// The records that `outputs` depend on, inputs first.
std::vector<std::shared_ptr<Record>> SortRecords(const std::vector<RecordEdge>& outputs);

// Says which part of an array's memory holds an output of a record.
struct RecordTie {
  std::shared_ptr<Record> record;  // Null if none does.
  int index = 0;
  int64_t offset = 0;  // As ArrayTrace::OffsetOf.

  // For a view of the memory. Empty if it lies outside the part, and throws if it straddles it.
  std::optional<RecordEdge> EdgeTo(const NDArray& view) const;
  bool IsExactly(const NDArray& view) const;
};

// Where a deferred call leaves a result.
struct DeferredValue {
  NDArray array;  // Null until then.
  uint64_t version = 0;
};

// Where the gradient of a variable goes, if that is a row_sparse array.
struct SparseMark {
  NDArray gradient;
  OpRequest request = OpRequest::kWrite;
};

// The one kind of ArrayTrace.
struct RecordTrace final : ArrayTrace {
  // Null if the array has none.
  static std::shared_ptr<RecordTrace> Find(const NDArray& array);
  static std::shared_ptr<RecordTrace> FindOrAdd(const NDArray& array);

  NDArray Compute() override;
  void RequireWritable(const NDArray& array) const override;

  RecordTie autograd;
  uint64_t recorded_version = 0;          // Of the memory, when autograd's call had written it.
  std::optional<SparseMark> sparse_mark;  // In place of `autograd`.

  RecordTie deferred;
  std::shared_ptr<DeferredValue> value;  // For the result of a deferred call.
  bool abandoned = false;                // It was cleared before it was computed.
  // Alive while a deferred call that reads the array has not run.
  std::weak_ptr<const bool> readers;
  // Deferred calls that have it as an auxiliary state and may not have run, oldest first.
  std::list<std::weak_ptr<Record>> changers;
};

}  // namespace shoal
