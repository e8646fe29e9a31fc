#include "ops/cuda/cudnn_rnn.h"

#include <algorithm>
#include <limits>

#include "ops/cuda/gpu_kernel.h"

// The sequences' lengths are passed as null: cuDNN 9 takes them from the data's descriptor.

#define SHOAL_CUDNN_DESCRIPTOR(Kind)                                                   \
  MakeDescriptor(SHOAL_LIBRARY_FUNCTION(kCudnnLibrary, cudnnCreate##Kind##Descriptor), \
                 SHOAL_LIBRARY_FUNCTION(kCudnnLibrary, cudnnDestroy##Kind##Descriptor))

namespace shoal::gpu {
namespace {

template <class Struct>
std::shared_ptr<Struct> MakeDescriptor(cudnnStatus_t (*create)(Struct**),
                                       cudnnStatus_t (*destroy)(Struct*)) {
  Struct* made = nullptr;
  CheckCudnn(create(&made), "making a descriptor");
  return {made, destroy};
}

cudnnDataType_t TypeOf(DType dtype) {
  if (dtype == DType::kBfloat16) return CUDNN_DATA_BFLOAT16;
  return dtype == DType::kFloat16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

cudnnRNNMode_t CellOf(RnnParams::Mode mode) {
  if (mode == RnnParams::Mode::kLstm) return CUDNN_LSTM;
  if (mode == RnnParams::Mode::kGru) return CUDNN_GRU;
  return mode == RnnParams::Mode::kRelu ? CUDNN_RNN_RELU : CUDNN_RNN_TANH;
}

// Sequences of one length are packed just as (time, batch, width) is.
std::shared_ptr<cudnnRNNDataStruct> DescribeData(const RnnLayout& layout, DType dtype,
                                                 int64_t width) {
  Require(layout.rows() * width <= std::numeric_limits<int>::max(), "cuDNN cannot take ",
          layout.time, " steps of ", layout.batch, " samples of ", width, " values");
  auto data = SHOAL_CUDNN_DESCRIPTOR(RNNData);
  const std::vector<int> lengths(layout.batch, static_cast<int>(layout.time));
  SHOAL_CUDNN(cudnnSetRNNDataDescriptor, data.get(), TypeOf(dtype),
              CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, layout.time, layout.batch, width,
              lengths.data(), nullptr);
  return data;
}

std::shared_ptr<cudnnTensorStruct> DescribeState(const RnnLayout& layout, DType dtype) {
  auto state = SHOAL_CUDNN_DESCRIPTOR(Tensor);
  const std::array dims = {static_cast<int>(layout.directions), static_cast<int>(layout.batch),
                           static_cast<int>(layout.units)};
  const std::array strides = {dims[1] * dims[2], dims[2], 1};
  SHOAL_CUDNN(cudnnSetTensorNdDescriptor, state.get(), TypeOf(dtype), 3, dims.data(),
              strides.data());
  return state;
}

}  // namespace

CudnnRnnLayer::CudnnRnnLayer(int device, const RnnLayout& layout, RnnParams::Mode mode, DType dtype,
                             int64_t layer)
    : layout_(layout),
      element_bytes_(SizeOf(dtype)),
      no_dropout_(SHOAL_CUDNN_DESCRIPTOR(Dropout)),
      rnn_(SHOAL_CUDNN_DESCRIPTOR(RNN)),
      input_(DescribeData(layout, dtype, layout.InputWidth(layer))),
      output_(DescribeData(layout, dtype, layout.OutputWidth())),
      state_(DescribeState(layout, dtype)) {
  const CudnnPlanning planning(device);
  SHOAL_CUDNN(cudnnSetDropoutDescriptor, no_dropout_.get(), planning.handle(), 0, nullptr, 0, 0);
  SHOAL_CUDNN(cudnnSetRNNDescriptor_v8, rnn_.get(), CUDNN_RNN_ALGO_STANDARD, CellOf(mode),
              CUDNN_RNN_DOUBLE_BIAS,
              layout.directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL,
              CUDNN_LINEAR_INPUT, TypeOf(dtype), CUDNN_DATA_FLOAT,
              dtype == DType::kFloat32 ? CUDNN_DEFAULT_MATH : CUDNN_TENSOR_OP_MATH,
              layout.InputWidth(layer), layout.units, /*projSize=*/layout.units, /*numLayers=*/1,
              no_dropout_.get(), CUDNN_RNN_PADDED_IO_DISABLED);
  Measure(planning.handle());
  FindPieces(planning.handle(), layout.InputWidth(layer));
}

void CudnnRnnLayer::Measure(cudnnHandle_t handle) {
  SHOAL_CUDNN(cudnnGetRNNWeightSpaceSize, handle, rnn_.get(), &weight_bytes_);
  for (const cudnnForwardMode_t mode : {CUDNN_FWD_MODE_INFERENCE, CUDNN_FWD_MODE_TRAINING}) {
    size_t bytes = 0;
    SHOAL_CUDNN(cudnnGetRNNTempSpaceSizes, handle, rnn_.get(), mode, input_.get(), &bytes,
                &reserve_bytes_);
    workspace_bytes_ = std::max(workspace_bytes_, bytes);
  }
}

// cuDNN numbers a direction's matrices in MXNet's order: the input's gates, and then the state's.
void CudnnRnnLayer::FindPieces(cudnnHandle_t handle, int64_t input_width) {
  // cuDNN only adds offsets to this address.
  alignas(256) static const std::byte kOrigin{};
  const auto matrix_shape = SHOAL_CUDNN_DESCRIPTOR(Tensor);
  const auto bias_shape = SHOAL_CUDNN_DESCRIPTOR(Tensor);
  std::array<std::vector<Piece>, 2> found;  // Of the matrices, and of the biases.
  const auto append = [&](bool is_bias, const void* place, int64_t elements) {
    std::vector<Piece>& list = found[is_bias ? 1 : 0];
    const int64_t theirs = reinterpret_cast<intptr_t>(place) - reinterpret_cast<intptr_t>(&kOrigin);
    if (list.empty() || list.back().theirs + list.back().bytes != theirs) {
      list.push_back({is_bias, list.empty() ? 0 : list.back().ours + list.back().bytes, theirs, 0});
    }
    list.back().bytes += elements * element_bytes_;
  };
  for (int direction = 0; direction < layout_.directions; ++direction) {
    for (int index = 0; index < 2 * layout_.gates; ++index) {
      void* matrix = nullptr;
      void* bias = nullptr;
      SHOAL_CUDNN(cudnnGetRNNWeightParams, handle, rnn_.get(), direction, weight_bytes_, &kOrigin,
                  index, matrix_shape.get(), &matrix, bias_shape.get(), &bias);
      append(false, matrix, layout_.units * (index < layout_.gates ? input_width : layout_.units));
      append(true, bias, layout_.units);
    }
  }
  for (const std::vector<Piece>& list : found) {
    pieces_.insert(pieces_.end(), list.begin(), list.end());
  }
}

int64_t CudnnRnnLayer::PackedOffset(int64_t layer, const Piece& piece) const {
  const RnnLayout::Parameters first = layout_.ParametersOf(layer, 0);
  return (piece.is_bias ? first.input_bias : first.input_weights) * element_bytes_ + piece.ours;
}

void CudnnRnnLayer::Unpack(const RunContext& run, int64_t layer, const void* parameters,
                           void* weights) const {
  int64_t covered = 0;
  for (const Piece& piece : pieces_) covered += piece.bytes;
  if (covered < weight_bytes()) Zero(weights, weight_bytes(), run.stream);
  for (const Piece& piece : pieces_) {
    Copy(static_cast<const std::byte*>(parameters) + PackedOffset(layer, piece),
         static_cast<std::byte*>(weights) + piece.theirs, piece.bytes, run.stream);
  }
}

void CudnnRnnLayer::Pack(const RunContext& run, int64_t layer, const void* weights,
                         void* parameters) const {
  for (const Piece& piece : pieces_) {
    Copy(static_cast<const std::byte*>(weights) + piece.theirs,
         static_cast<std::byte*>(parameters) + PackedOffset(layer, piece), piece.bytes, run.stream);
  }
}

void CudnnRnnLayer::Forward(const RunContext& run, const Operands& operands) const {
  RequireLibraryAlignment({operands.input, operands.output});
  const bool trains = operands.reserve != nullptr;
  SHOAL_CUDNN(cudnnRNNForward, CudnnHandleFor(run), rnn_.get(),
              trains ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE, nullptr, input_.get(),
              operands.input, output_.get(), operands.output, state_.get(),
              operands.first_states[0], operands.last_states[0], state_.get(),
              operands.first_states[1], operands.last_states[1], weight_bytes_, operands.weights,
              workspace_bytes_, operands.workspace, trains ? reserve_bytes_ : 0, operands.reserve);
}

void CudnnRnnLayer::Backward(const RunContext& run, const Operands& operands,
                             const Gradients& gradients) const {
  RequireLibraryAlignment({operands.input, operands.output, gradients.output, gradients.input});
  cudnnHandle_t handle = CudnnHandleFor(run);
  SHOAL_CUDNN(cudnnRNNBackwardData_v8, handle, rnn_.get(), nullptr, output_.get(), operands.output,
              gradients.output, input_.get(), gradients.input, state_.get(),
              operands.first_states[0], gradients.last_states[0], gradients.first_states[0],
              state_.get(), operands.first_states[1], gradients.last_states[1],
              gradients.first_states[1], weight_bytes_, operands.weights, workspace_bytes_,
              operands.workspace, reserve_bytes_, operands.reserve);
  if (gradients.weights == nullptr) return;
  Zero(gradients.weights, weight_bytes(), run.stream);
  SHOAL_CUDNN(cudnnRNNBackwardWeights_v8, handle, rnn_.get(), CUDNN_WGRAD_MODE_ADD, nullptr,
              input_.get(), operands.input, state_.get(), operands.first_states[0], output_.get(),
              operands.output, weight_bytes_, gradients.weights, workspace_bytes_,
              operands.workspace, reserve_bytes_, operands.reserve);
}

}  // namespace shoal::gpu
