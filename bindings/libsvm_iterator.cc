#include <algorithm>
#include <numeric>

#include <shoal/engine/sparse.h>

#include "bindings/iterators.h"
#include "data/click_dataset.h"
#include "engine/indices.h"

namespace shoal::capi {
namespace {

// A LibSVM file as a matrix.
class LibSvmRows {
 public:
  LibSvmRows(const std::string& path, const char* shape_name, const Shape& shape, int64_t mode)
      : lines_(path), shape_name_(shape_name) {
    Require(shape.ndim() == 1 && shape.known(), shape_name, " is ", shape,
            "; expected the number of columns, such as (123,)");
    columns_ = shape[0];
    SkipHeadings(lines_);
    first_id_ = mode > 0 || (mode < 0 && !HasIdZero()) ? 1 : 0;
  }

  int64_t size() const { return lines_.size(); }

  struct Batch {
    NDArray matrix;
    std::vector<float> labels;  // 0 for a line without one.
  };

  Batch Read(std::span<const int64_t> rows) const {
    std::vector<float> labels;
    SparseSamples samples;
    for (const int64_t row : rows) {
      const size_t first = samples.ids.size();
      labels.push_back(Parse(row, samples).value_or(0));
      for (uint64_t& id : std::span(samples.ids).subspan(first)) id = ColumnOf(id, row);
    }
    // Each row's columns must rise.
    std::vector<int64_t> order(samples.ids.size());
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = 0; i < samples.size(); ++i) {
      std::ranges::stable_sort(order.begin() + samples.offsets[i],
                               order.begin() + samples.offsets[i + 1], {},
                               [&samples](int64_t place) { return samples.ids[place]; });
      for (int64_t place = samples.offsets[i] + 1; place < samples.offsets[i + 1]; ++place) {
        const uint64_t column = samples.ids[order[place]];
        if (column == samples.ids[order[place - 1]])
          lines_.Reject(rows[i], "it has the id ", column + first_id_, " twice");
      }
    }
    SparseParts parts{.offsets = samples.offsets};
    std::vector<float> values;
    for (const int64_t place : order) {
      parts.indices.push_back(static_cast<int64_t>(samples.ids[place]));
      values.push_back(samples.values[place]);
    }
    parts.values = HostVector(values, Engine::Default());
    return {MakeSparse(StorageType::kCsr, {std::ssize(rows), columns_}, std::move(parts)),
            std::move(labels)};
  }

 private:
  std::optional<float> Parse(int64_t row, SparseSamples& samples) const {
    std::string buffer;
    const std::string_view line = lines_.Read(row, buffer);
    try {
      return ParseLibSvmLine(line, samples);
    } catch (const Error& error) {
      lines_.Reject(row, error.what());
    }
  }

  bool HasIdZero() const {
    for (int64_t row = 0; row < size(); ++row) {
      SparseSamples sample;
      Parse(row, sample);
      if (std::ranges::count(sample.ids, 0) > 0) return true;
    }
    return false;
  }

  uint64_t ColumnOf(uint64_t id, int64_t row) const {
    if (std::cmp_less(id - first_id_, columns_)) return id - first_id_;
    lines_.Reject(row, "it has the id ", id, ", but ", shape_name_, " allows ", first_id_, " to ",
                  first_id_ + columns_ - 1,
                  first_id_ == 0 && std::cmp_equal(id, columns_)
                      ? "; for ids from 1, set indexing_mode to 1"
                      : "");
  }

  LineFile lines_;
  const char* shape_name_;
  int64_t columns_ = 0;
  uint64_t first_id_ = 0;
};

struct LibSvmParams {
  std::string data_libsvm;
  Shape data_shape;
  std::string label_libsvm = "NULL";
  Shape label_shape = {1};
  int64_t batch_size = 0;
  bool round_batch = true;
  int64_t indexing_mode = 0;
  Shard shard;

  void Describe(Settings& settings) {
    settings.Required("data_libsvm", data_libsvm, "A file with LABEL ID:VALUE ... in each line");
    settings.Required("data_shape", data_shape, "The number of columns");
    settings.Optional("label_libsvm", label_libsvm, "The same for labels of several columns");
    settings.Optional("label_shape", label_shape, "Their number");
    settings.Required("batch_size", batch_size, "Samples in a batch");
    settings.Optional("round_batch", round_batch, "Whether the next epoch fills a short batch");
    settings.Optional("indexing_mode", indexing_mode,
                      "The first id: 0, 1, or with -1 whichever the file suggests");
    shard.Describe(settings);
  }

  BatchIterator Open() const {
    const auto samples =
        std::make_shared<LibSvmRows>(data_libsvm, "data_shape", data_shape, indexing_mode);
    const Range part = shard.Of(samples->size());
    SampleSource source{.size = part.size()};
    std::shared_ptr<LibSvmRows> labels;
    if (label_libsvm != "NULL") {
      labels =
          std::make_shared<LibSvmRows>(label_libsvm, "label_shape", label_shape, indexing_mode);
      Require(labels->size() == samples->size(), label_libsvm, " has ", labels->size(),
              " rows, but ", data_libsvm, " has ", samples->size());
    } else {
      Require(label_shape == Shape{1}, "label_shape is ", label_shape,
              ", which needs label_libsvm");
    }
    source.read_batch = [samples, labels, part](std::vector<int64_t>& rows) {
      for (int64_t& row : rows) row += part.begin;
      const LibSvmRows::Batch batch = samples->Read(rows);
      return std::pair(batch.matrix, labels != nullptr
                                         ? labels->Read(rows).matrix
                                         : HostVector(batch.labels, Engine::Default()));
    };
    return {std::move(source), batch_size, round_batch ? LastBatch::kRollOver : LastBatch::kPad};
  }
};

}  // namespace

IteratorKind LibSvmIterator() {
  return MakeIteratorKind<LibSvmParams>("LibSVMIter", "Lines of LibSVM, as csr arrays.");
}

}  // namespace shoal::capi
