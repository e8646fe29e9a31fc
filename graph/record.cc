#include "graph/record.h"

#include <utility>

#include "graph/inputs_first.h"

namespace shoal {

Record::~Record() {
  // The outermost destructor on a thread frees the inputs of all the others.
  thread_local std::vector<std::shared_ptr<Record>>* orphans = nullptr;
  std::vector<std::shared_ptr<Record>> own;
  const bool outermost = orphans == nullptr;
  if (outermost) orphans = &own;
  for (RecordEdge& input : inputs) orphans->push_back(std::move(input.record));
  while (!own.empty()) {
    const std::shared_ptr<Record> orphan = std::move(own.back());
    own.pop_back();
  }
  if (outermost) orphans = nullptr;
}

const Shape& Record::ShapeOf(int output) const {
  return is_leaf() ? leaf_shape : call.plan->setup.outputs[output].shape;
}

std::vector<std::shared_ptr<Record>> SortRecords(const std::vector<RecordEdge>& outputs) {
  return SortInputsFirst(outputs, &RecordEdge::record);
}

std::optional<RecordEdge> RecordTie::EdgeTo(const NDArray& view) const {
  if (record == nullptr) return std::nullopt;
  const Shape& part = record->ShapeOf(index);
  const int64_t begin = ArrayTrace::OffsetOf(view) - offset;
  const int64_t end = begin + view.size();
  if (end <= 0 || begin >= part.size()) return std::nullopt;
  Require(begin >= 0 && end <= part.size(), "an array of shape ", view.shape(),
          " lies partly within a recorded view of shape ", part,
          "; use that view, or Detach() the array");
  return RecordEdge{record, index, begin, view.shape()};
}

bool RecordTie::IsExactly(const NDArray& view) const {
  return ArrayTrace::OffsetOf(view) == offset && view.shape() == record->ShapeOf(index);
}

std::shared_ptr<RecordTrace> RecordTrace::Find(const NDArray& array) {
  return std::static_pointer_cast<RecordTrace>(Of(array));
}

std::shared_ptr<RecordTrace> RecordTrace::FindOrAdd(const NDArray& array) {
  if (std::shared_ptr<RecordTrace> trace = Find(array)) return trace;
  return std::static_pointer_cast<RecordTrace>(Attach(array, std::make_shared<RecordTrace>()));
}

}  // namespace shoal
