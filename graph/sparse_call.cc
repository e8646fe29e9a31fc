#include "graph/sparse_call.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <shoal/engine/sparse.h>
#include <shoal/graph/autograd.h>
#include <shoal/graph/deferred.h>

#include "engine/indices.h"
#include "engine/sparse_layout.h"
#include "graph/autograd_record.h"
#include "graph/graph.h"
#include "ops/dot.h"
#include "ops/embedding_bag.h"
#include "ops/settings.h"

namespace shoal {
namespace {

using enum StorageType;

// Null unless autograd records, and the array is marked with a row_sparse gradient.
const SparseMark* MarkOf(const NDArray& array) {
  if (!autograd::IsRecording()) return nullptr;
  const std::shared_ptr<RecordTrace> trace = RecordTrace::Find(array);
  return trace != nullptr && trace->sparse_mark ? &*trace->sparse_mark : nullptr;
}

NDArray IndicesFor(const NDArray& user, const std::vector<int64_t>& indices) {
  return OnContext(HostVector(indices, user.engine()), user.ctx());
}

// -1 if it is not there.
int64_t PlaceIn(const std::vector<int64_t>& sorted, int64_t index) {
  const auto found = std::ranges::lower_bound(sorted, index);
  return found != sorted.end() && *found == index ? found - sorted.begin() : -1;
}

// Operators take no empty arrays, so a pool of nothing gets one index that adds nothing.
NDArray Pool(std::vector<int64_t> indices, const std::vector<int64_t>& offsets, const NDArray& rows,
             NDArray scales = {}) {
  if (indices.empty()) {
    indices = {-1};
    scales = {};
  }
  std::vector<NDArray> inputs = {IndicesFor(rows, indices), IndicesFor(rows, offsets), rows};
  if (!scales.is_null()) inputs.push_back(OnContext(scales, rows.ctx()));
  return Invoke("EmbeddingBag", inputs, {{"use_scales", scales.is_null() ? "0" : "1"}});
}

// A dense array of those rows, where -1 stands for zeros.
NDArray GatherRows(const NDArray& weight, std::vector<int64_t> rows) {
  NDArray stored = weight;
  if (IsSparse(weight)) {
    const std::shared_ptr<const SparseParts> parts = PartsOf(weight);
    for (int64_t& row : rows) row = PlaceIn(parts->indices, row);
    stored = parts->values;
  }
  if (stored.size() == 0) {
    stored = NDArray({1, weight.shape()[1]}, weight.ctx(), weight.dtype(), weight.engine());
    stored.SetZero();
  }
  std::vector<int64_t> offsets(rows.size() + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  const autograd::Scope unrecorded = autograd::Pause();
  return Pool(std::move(rows), offsets, stored);
}

// A dense stand-in for the weight, with only the rows that `indices` name. Those become places in
// it, and its gradient goes to those rows of the weight's.
NDArray Compact(const NDArray& weight, std::vector<int64_t>& indices) {
  Require(weight.shape().ndim() == 2 && weight.storage_type() != kCsr, "the weight is ",
          weight.storage_type(), " of shape ", weight.shape(),
          "; expected a dense or row_sparse matrix");
  const SparseMark* mark = MarkOf(weight);
  if (!IsSparse(weight) && mark == nullptr) return weight;
  std::vector<int64_t> rows = SortedSet(indices);
  std::erase_if(rows, [&weight](int64_t row) { return row < 0 || row >= weight.shape()[0]; });
  for (int64_t& index : indices) index = PlaceIn(rows, index);
  NDArray compact = GatherRows(weight, rows.empty() ? std::vector<int64_t>{-1} : rows);
  if (mark == nullptr) return compact;
  Require(mark->gradient.shape() == weight.shape(),
          "the weight is a view of a variable with a row_sparse gradient; give it whole");
  autograd::AttachGradient(compact);
  auto& leaf = static_cast<AutogradLeaf&>(*RecordTrace::Find(compact)->autograd.record);
  leaf.part_of = *mark;
  leaf.rows = std::move(rows);
  return compact;
}

// Sorts things by their keys.
struct IndexGroups {
  explicit IndexGroups(const std::vector<int64_t>& given) : members(given.size()) {
    std::iota(members.begin(), members.end(), 0);
    std::ranges::stable_sort(members, {}, [&given](int64_t member) { return given[member]; });
    for (int64_t place = 0; place < std::ssize(members); ++place) {
      if (!keys.empty() && keys.back() == given[members[place]]) continue;
      keys.push_back(given[members[place]]);
      offsets.push_back(place);
    }
    offsets.push_back(std::ssize(members));
  }

  std::vector<int64_t> members;  // The things' numbers, group after group.
  std::vector<int64_t> keys;     // Of the groups, rising.
  std::vector<int64_t> offsets;
};

NDArray DotTransposed(const NDArray& lhs, const NDArray& rhs) {
  Require(!IsSparse(rhs) && (!autograd::IsRecording() || !(FindAutogradEdge(rhs) || MarkOf(rhs))),
          "a transposed csr array needs a dense rhs, and gives it no gradient");
  const std::shared_ptr<const SparseParts> parts = PartsOf(lhs);
  const Shape shape = {lhs.shape()[1], rhs.shape()[1]};
  if (parts->indices.empty()) {
    return SparseZeros(kRowSparse, shape, rhs.ctx(), rhs.dtype(), rhs.engine());
  }
  IndexGroups columns(parts->indices);
  std::vector<int64_t> rows;
  rows.reserve(columns.members.size());
  for (const int64_t element : columns.members) {
    rows.push_back(std::ranges::upper_bound(parts->offsets, element) - parts->offsets.begin() - 1);
  }
  NDArray scales = Invoke("take", {parts->values, IndicesFor(lhs, columns.members)});
  NDArray values = Pool(std::move(rows), columns.offsets, rhs, std::move(scales));
  return MakeSparse(kRowSparse, shape, {std::move(values), std::move(columns.keys)});
}

NDArray Dot(const CallRequest& request) {
  DotParams params;
  Settings::Read(request.settings, params);
  const NDArray& lhs = request.inputs[0];
  const NDArray& rhs = request.inputs[1];
  Require(lhs.storage_type() == kCsr && !params.transpose_b && rhs.shape().ndim() == 2,
          "a sparse product needs a csr lhs, and a matrix as rhs that is not transposed");
  const int summed = params.transpose_a ? 0 : 1;
  Require(lhs.shape()[summed] == rhs.shape()[0], "axis ", summed, " of lhs, of shape ", lhs.shape(),
          ", must be as long as axis 0 of rhs, of shape ", rhs.shape());
  if (params.transpose_a) return DotTransposed(lhs, rhs);
  const std::shared_ptr<const SparseParts> parts = PartsOf(lhs);
  std::vector<int64_t> columns = parts->indices;
  const NDArray rows = Compact(rhs, columns);
  return Pool(std::move(columns), parts->offsets, rows, parts->values);
}

NDArray LookUp(const CallRequest& request, int weight_input) {
  std::vector<NDArray> inputs = request.inputs;
  const NDArray weight = inputs[weight_input];
  const std::shared_ptr<const OperatorProperty> property =
      MakeProperty(request.type, request.settings);
  Require(inputs.size() == property->ListArguments().size(), "it takes ",
          property->ListArguments().size(), " inputs, but got ", inputs.size());
  OperandShapes shapes{.outputs = {Shape()}};
  for (const NDArray& input : inputs) shapes.inputs.push_back(input.shape());
  property->InferShape(shapes);

  std::vector<int64_t> indices = ReadIndices(inputs[0]);
  if (request.type == "Embedding") {
    for (int64_t& index : indices) index = std::clamp<int64_t>(index, 0, weight.shape()[0] - 1);
  }
  inputs[weight_input] = Compact(weight, indices);
  inputs[0] = HostVector(indices, weight.engine()).Reshape(inputs[0].shape());
  Attributes settings = request.settings;
  settings["input_dim"] = StrCat(inputs[weight_input].shape()[0]);
  return Invoke(request.type, inputs, settings, {.ctx = weight.ctx()});
}

NDArray Compute(const CallRequest& request) {
  const std::vector<NDArray>& inputs = request.inputs;
  if (request.type == "dot" && inputs.size() == 2) return Dot(request);
  const int weight = request.type == "Embedding" ? 1 : EmbeddingBagPlan::kWeight;
  bool looks_up = request.type == "Embedding" || request.type == "EmbeddingBag";
  for (int i = 0; i < std::ssize(inputs); ++i) {
    looks_up = looks_up && (i == weight) == (IsSparse(inputs[i]) || MarkOf(inputs[i]) != nullptr);
  }
  Require(looks_up, "an array is sparse or has a sparse gradient, which only dot and the weights ",
          "of Embedding and EmbeddingBag can; convert it with CastStorage");
  return LookUp(request, weight);
}

}  // namespace

bool IsSparseCall(const CallRequest& request) {
  return std::ranges::any_of(request.inputs, [](const NDArray& input) {
    return IsSparse(input) || MarkOf(input) != nullptr;
  });
}

NDArray RunSparseCall(const CallRequest& request) {
  const std::vector<NDArray>& outputs = request.options.outputs;
  const bool has_target = !outputs.empty() && !outputs[0].is_null();
  Require(outputs.size() <= 1, "it has 1 output, but got ", outputs.size(), " arrays for it");
  Require(!deferred::IsDeferring(), "a call on sparse arrays cannot be deferred");
  Require(!has_target || !autograd::IsRecording(),
          "while autograd records, a call on sparse arrays makes its own output");
  NDArray result = Compute(request);
  if (!has_target) return result;
  Require(outputs[0].shape() == result.shape(), "the output has shape ", outputs[0].shape(),
          " but must have ", result.shape());
  result.CopyTo(outputs[0]);
  return outputs[0];
}

void AssignSum(const NDArray& total, const std::vector<NDArray>& terms) {
  std::vector<int64_t> rows;
  for (const NDArray& term : terms) {
    std::ranges::copy(PartsOf(term)->indices, std::back_inserter(rows));
  }
  if (rows.empty()) return total.SetZero();
  const NDArray all(WithRows(total.shape(), std::ssize(rows)), total.ctx(), total.dtype(),
                    total.engine());
  int64_t end = 0;
  for (const NDArray& term : terms) {
    const NDArray values = PartsOf(term)->values;
    const int64_t begin = std::exchange(end, end + values.shape()[0]);
    if (begin < end) values.CopyTo(all.Slice(begin, end));
  }
  IndexGroups groups(rows);
  const autograd::Scope unrecorded = autograd::Pause();
  SetParts(total, {Pool(std::move(groups.members), groups.offsets, all), std::move(groups.keys)});
}

}  // namespace shoal
