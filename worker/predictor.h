#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "worker/model.h"
#include "worker/predict.h"

namespace shoal {

// A model with its trained weights: whole in this process, or split over the job's workers, which
// then all make the same calls.
class Predictor {
 public:
  // `model` must outlive it. Blocks for the other workers. Null after a dry run.
  static std::unique_ptr<Predictor> Create(const PredictOptions& options, const Model& model,
                                           int64_t batch_size);
  virtual ~Predictor() = default;

  // Whether this process gets the outputs.
  virtual bool leads() const { return true; }
  // The array to fill with a batch's data, and the outputs for it, which the next Run overwrites.
  virtual NDArray Input(int64_t rows) = 0;
  virtual std::vector<NDArray> Run() = 0;
  virtual void Close() {}
};

}  // namespace shoal
