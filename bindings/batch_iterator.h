#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <shoal/engine/ndarray.h>

namespace shoal::capi {

// What an iterator walks through.
struct SampleSource {
  // Writes one sample and its label to host memory, from any thread. Returns the sample's id.
  using Read =
      std::function<uint64_t(int64_t epoch, int64_t index, std::byte* data, std::byte* label)>;
  using Order = std::function<std::vector<uint32_t>(int64_t epoch)>;

  // Makes a whole batch and its labels, on the caller's thread, and turns the indices into ids.
  using ReadBatch = std::function<std::pair<NDArray, NDArray>(std::vector<int64_t>& indices)>;

  int64_t size = 0;
  Shape data_shape;
  Shape label_shape = {1};
  DType data_type = DType::kFloat32;
  DType label_type = DType::kFloat32;
  Read read;
  ReadBatch read_batch;  // Instead of all those, for sparse arrays.
  Order order;           // Without it, the samples come as they are stored.
  int threads = 1;
};

// What becomes of an epoch's last samples, if they do not fill a batch.
enum class LastBatch {
  kDrop,
  kPad,       // Samples from the start fill it.
  kRollOver,  // The next epoch's first samples fill it, and that epoch starts after them.
};

// Gives batches as MXNet's iterators do, and reads one ahead on the engine. Each batch has arrays
// of its own, so a program may keep it. Use it from one thread.
class BatchIterator {
 public:
  static constexpr const char* kHandleName = "DataIterHandle";

  struct Batch {
    NDArray data;
    NDArray label;
    std::shared_ptr<std::vector<uint64_t>> ids;
    int pad = 0;
    std::exception_ptr failure;  // Of read_batch, for the Next that reaches this batch.
  };

  BatchIterator(SampleSource source, int64_t batch_size, LastBatch last_batch);

  void BeforeFirst();
  // Blocks until the batch is read, and throws if it cannot be. False after an epoch's last.
  bool Next();
  const Batch& batch() const;

 private:
  std::optional<Batch> ReadAhead();
  Batch ReadSparse(int pad);
  int64_t IndexAt(int64_t epoch, int64_t place);

  std::shared_ptr<const SampleSource> source_;
  int64_t batch_size_;
  LastBatch last_batch_;

  int64_t epoch_ = 0;
  int64_t next_place_ = 0;  // In the epoch's order, of the first sample that is not being read.
  bool started_ = false;    // Whether Next has been called in this epoch.
  std::optional<Batch> ahead_;
  std::optional<Batch> current_;

  int64_t ordered_epoch_ = -1;
  std::vector<uint32_t> order_;
};

}  // namespace shoal::capi
