#pragma once

#include <array>
#include <memory>
#include <vector>

#include "ops/cuda/cudnn.h"
#include "ops/rnn.h"

namespace shoal::gpu {

// One layer of an RNN, in all its directions, in cuDNN. One thread at a time.
class CudnnRnnLayer {
 public:
  // A null state counts as 0 going in, and is not wanted coming out.
  using States = std::array<void*, 2>;

  struct Operands {
    const void* input;
    void* output;
    States first_states;
    States last_states;
    void* weights;    // weight_bytes(), in cuDNN's own order.
    void* workspace;  // workspace_bytes().
    void* reserve;    // reserve_bytes(). Forward takes null if no Backward will follow from it.
  };

  struct Gradients {
    const void* output;
    States last_states;
    void* input;
    States first_states;
    void* weights;  // May be null.
  };

  // It also serves the other layers whose input is as wide as this one's.
  CudnnRnnLayer(int device, const RnnLayout& layout, RnnParams::Mode mode, DType dtype,
                int64_t layer);

  int64_t weight_bytes() const { return static_cast<int64_t>(weight_bytes_); }
  int64_t workspace_bytes() const { return static_cast<int64_t>(workspace_bytes_); }
  int64_t reserve_bytes() const { return static_cast<int64_t>(reserve_bytes_); }

  // These copy a layer's part of MXNet's packed parameters to and from cuDNN's order.
  void Unpack(const RunContext& run, int64_t layer, const void* parameters, void* weights) const;
  void Pack(const RunContext& run, int64_t layer, const void* weights, void* parameters) const;

  void Forward(const RunContext& run, const Operands& operands) const;
  // Spoils the reserve.
  void Backward(const RunContext& run, const Operands& operands, const Gradients& gradients) const;

 private:
  // A run of bytes that is consecutive in both orders. `ours` counts from the layer's first weight
  // or first bias.
  struct Piece {
    bool is_bias;
    int64_t ours;
    int64_t theirs;
    int64_t bytes;
  };

  void Measure(cudnnHandle_t handle);
  void FindPieces(cudnnHandle_t handle, int64_t input_width);
  int64_t PackedOffset(int64_t layer, const Piece& piece) const;

  RnnLayout layout_;
  int64_t element_bytes_;
  std::shared_ptr<cudnnDropoutStruct> no_dropout_;
  std::shared_ptr<cudnnRNNStruct> rnn_;
  std::shared_ptr<cudnnRNNDataStruct> input_;
  std::shared_ptr<cudnnRNNDataStruct> output_;
  std::shared_ptr<cudnnTensorStruct> state_;
  size_t weight_bytes_ = 0;
  size_t workspace_bytes_ = 0;
  size_t reserve_bytes_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace shoal::gpu
