// cuDNN's RNN functions, for one layer of sequences that have one length. The reserve holds the
// input, so it is larger than the kernel has room for just when that is wide.
#include <cudnn.h>

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <map>

#include "gpu/simulator/descriptor.h"
#include "gpu/simulator/elements.h"
#include "gpu/simulator/rnn_layer.h"
#include "gpu/simulator/simulator.h"

// NOLINTBEGIN(readability-identifier-naming)
struct cudnnDropoutStruct {
  float p = 1;
};

struct cudnnTensorStruct {
  cudnnDataType_t type;
  std::vector<int> dims;
};

struct cudnnRNNDataStruct {
  cudnnDataType_t type;
  int time;
  int batch;
  int width;
};

struct cudnnRNNStruct {
  cudnnDataType_t type;
  shoal::simulator::RnnLayer layer;
};
// NOLINTEND(readability-identifier-naming)

namespace shoal::simulator {
namespace {

using Values = RnnLayer::Values;

constexpr size_t kWorkspaceBytes = 700;

cudnnStatus_t Accept(bool valid) { return valid ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM; }

// What one call has been told of its operands.
struct Call {
  Call(const cudnnRNNStruct& rnn, const cudnnRNNDataStruct& x) : type(rnn.type), layer(rnn.layer) {
    layer.time = x.time;
    layer.batch = x.batch;
  }

  int64_t InputSize() const { return layer.time * layer.batch * layer.inputs; }
  int64_t StateSize() const { return layer.directions * layer.batch * layer.units; }
  int64_t OutputSize() const { return layer.time * StateSize(); }
  size_t Bytes(int64_t elements) const { return elements * SizeOf(DTypeOf(type)); }

  bool Fits(const cudnnRNNDataStruct& x, const cudnnRNNDataStruct& y,
            const cudnnTensorStruct& state, size_t weight_bytes, size_t workspace_bytes,
            std::initializer_list<const void*> needed) const {
    const std::vector<int> state_dims = {layer.directions, x.batch, static_cast<int>(layer.units)};
    const auto usable = [](const void* place) {
      return place != nullptr && reinterpret_cast<uintptr_t>(place) % 16 == 0;
    };
    return x.type == type && y.type == type && state.type == type && x.width == layer.inputs &&
           y.time == x.time && y.batch == x.batch && y.width == layer.directions * layer.units &&
           state.dims == state_dims && weight_bytes >= Bytes(layer.CountWeights()) &&
           workspace_bytes >= kWorkspaceBytes && std::ranges::all_of(needed, usable);
  }

  // Null reads as zeros, and is not written.
  Values Read(const void* memory, int64_t size) const {
    Values values(size);
    for (int64_t i = 0; memory != nullptr && i < size; ++i) {
      values[i] = Elements{memory, DTypeOf(type)}[i];
    }
    return values;
  }
  void Write(const Values& values, void* memory) const {
    for (int64_t i = 0; memory != nullptr && i < std::ssize(values); ++i) {
      Elements{memory, DTypeOf(type)}.Set(i, static_cast<float>(values[i]));
    }
  }

  RnnLayer::Inputs ReadInputs(const void* x, const void* h, const void* c,
                              const void* weights) const {
    return {Read(x, InputSize()),
            {Read(h, StateSize()), Read(c, StateSize())},
            Read(weights, layer.CountWeights())};
  }

  cudnnDataType_t type;
  RnnLayer layer;
};

cudnnStatus_t Run(cudnnHandle_t handle, void* workspace, const std::function<void()>& work) {
  cudaStream_t stream = nullptr;
  cudnnGetStream(handle, &stream);
  const cudaError_t status = Enqueue(stream, [=] {
    std::memset(workspace, 0xFF, kWorkspaceBytes);
    work();
  });
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

// What the data's pass has left in each reserve for the weights' pass. Only work touches it.
std::map<const void*, Values>& WeightGradients() {
  static auto* const gradients = new std::map<const void*, Values>;
  return *gradients;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

#define SHOAL_SIMULATED_DESCRIPTOR(Kind)                                               \
  cudnnStatus_t cudnnCreate##Kind##Descriptor(cudnn##Kind##Descriptor_t* made) {       \
    *made = new cudnn##Kind##Struct{};                                                 \
    return CUDNN_STATUS_SUCCESS;                                                       \
  }                                                                                    \
  cudnnStatus_t cudnnDestroy##Kind##Descriptor(cudnn##Kind##Descriptor_t descriptor) { \
    delete descriptor;                                                                 \
    return CUDNN_STATUS_SUCCESS;                                                       \
  }
SHOAL_SIMULATED_DESCRIPTOR(Dropout)
SHOAL_SIMULATED_DESCRIPTOR(Tensor)
SHOAL_SIMULATED_DESCRIPTOR(RNNData)
SHOAL_SIMULATED_DESCRIPTOR(RNN)
#undef SHOAL_SIMULATED_DESCRIPTOR

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t dropout, cudnnHandle_t handle,
                                        float p, void* /*states*/, size_t /*bytes*/,
                                        unsigned long long /*seed*/) {
  dropout->p = p;
  return Accept(handle != nullptr);
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int axes, const int* dims, const int* strides) {
  *tensor = {type, {dims, dims + axes}};
  return Accept(axes == 3 && strides[2] == 1 && strides[1] == dims[2] &&
                strides[0] == dims[1] * dims[2]);
}

cudnnStatus_t cudnnSetRNNDataDescriptor(cudnnRNNDataDescriptor_t data, cudnnDataType_t type,
                                        cudnnRNNDataLayout_t layout, int time, int batch, int width,
                                        const int* lengths, void* /*padding*/) {
  *data = {type, time, batch, width};
  return Accept(layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED &&
                std::count(lengths, lengths + batch, time) == batch);
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t rnn, cudnnRNNAlgo_t algorithm,
                                       cudnnRNNMode_t mode, cudnnRNNBiasMode_t biases,
                                       cudnnDirectionMode_t directions, cudnnRNNInputMode_t input,
                                       cudnnDataType_t type, cudnnDataType_t sums,
                                       cudnnMathType_t /*math*/, int32_t inputs, int32_t units,
                                       int32_t projected, int32_t layers,
                                       cudnnDropoutDescriptor_t dropout, uint32_t flags) {
  *rnn = {type, {mode, directions == CUDNN_BIDIRECTIONAL ? 2 : 1, inputs, units}};
  return Accept(algorithm == CUDNN_RNN_ALGO_STANDARD && biases == CUDNN_RNN_DOUBLE_BIAS &&
                input == CUDNN_LINEAR_INPUT && sums == CUDNN_DATA_FLOAT && projected == units &&
                layers == 1 && dropout->p == 0 && flags == CUDNN_RNN_PADDED_IO_DISABLED);
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t rnn,
                                         size_t* bytes) {
  *bytes = rnn->layer.CountWeights() * SizeOf(DTypeOf(rnn->type));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t rnn,
                                        cudnnForwardMode_t mode, cudnnRNNDataDescriptor_t x,
                                        size_t* workspace_bytes, size_t* reserve_bytes) {
  const Call call(*rnn, *x);
  *workspace_bytes = kWorkspaceBytes;
  *reserve_bytes = mode == CUDNN_FWD_MODE_TRAINING ? call.Bytes(call.InputSize()) : 0;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t rnn,
                                      int32_t direction, size_t /*bytes*/, const void* weights,
                                      int32_t index, cudnnTensorDescriptor_t /*matrix_shape*/,
                                      void** matrix, cudnnTensorDescriptor_t /*bias_shape*/,
                                      void** bias) {
  auto* start = static_cast<std::byte*>(const_cast<void*>(weights));
  *matrix = start + rnn->layer.MatrixAt(direction, index) * SizeOf(DTypeOf(rnn->type));
  *bias = start + rnn->layer.BiasAt(direction, index) * SizeOf(DTypeOf(rnn->type));
  return Accept(direction < rnn->layer.directions && index < 2 * rnn->layer.gates());
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                              cudnnForwardMode_t mode, const int32_t* /*lengths*/,
                              cudnnRNNDataDescriptor_t x_shape, const void* x,
                              cudnnRNNDataDescriptor_t y_shape, void* y,
                              cudnnTensorDescriptor_t h_shape, const void* hx, void* hy,
                              cudnnTensorDescriptor_t /*c_shape*/, const void* cx, void* cy,
                              size_t weight_bytes, const void* weights, size_t workspace_bytes,
                              void* workspace, size_t reserve_bytes, void* reserve) {
  const Call call(*rnn, *x_shape);
  const bool trains = mode == CUDNN_FWD_MODE_TRAINING;
  if (!call.Fits(*x_shape, *y_shape, *h_shape, weight_bytes, workspace_bytes,
                 {x, y, hx, weights, workspace, trains ? reserve : workspace}) ||
      (trains && reserve_bytes < call.Bytes(call.InputSize()))) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  return Run(handle, workspace, [=] {
    const RnnLayer::Inputs in = call.ReadInputs(x, hx, cx, weights);
    const RnnLayer::Outputs out = call.layer.Forward(in);
    call.Write(out.y, y);
    call.Write(out.states[0], hy);
    call.Write(out.states[1], cy);
    if (trains) call.Write(in.x, reserve);
  });
}

cudnnStatus_t cudnnRNNBackwardData_v8(
    cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, const int32_t* /*lengths*/,
    cudnnRNNDataDescriptor_t y_shape, const void* y, const void* dy,
    cudnnRNNDataDescriptor_t x_shape, void* dx, cudnnTensorDescriptor_t h_shape, const void* hx,
    const void* dhy, void* dhx, cudnnTensorDescriptor_t /*c_shape*/, const void* cx,
    const void* dcy, void* dcx, size_t weight_bytes, const void* weights, size_t workspace_bytes,
    void* workspace, size_t reserve_bytes, void* reserve) {
  const Call call(*rnn, *x_shape);
  if (!call.Fits(*x_shape, *y_shape, *h_shape, weight_bytes, workspace_bytes,
                 {y, dy, dx, hx, weights, workspace, reserve}) ||
      reserve_bytes < call.Bytes(call.InputSize())) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  return Run(handle, workspace, [=] {
    const RnnLayer::Inputs gradients =
        call.layer.Backward(call.ReadInputs(reserve, hx, cx, weights),
                            {call.Read(dy, call.OutputSize()),
                             {call.Read(dhy, call.StateSize()), call.Read(dcy, call.StateSize())}});
    call.Write(gradients.x, dx);
    call.Write(gradients.states[0], dhx);
    call.Write(gradients.states[1], dcx);
    WeightGradients()[reserve] = gradients.weights;
    std::memset(reserve, 0xFF, reserve_bytes);
  });
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                         cudnnWgradMode_t mode, const int32_t* /*lengths*/,
                                         cudnnRNNDataDescriptor_t x_shape, const void* x,
                                         cudnnTensorDescriptor_t h_shape, const void* hx,
                                         cudnnRNNDataDescriptor_t y_shape, const void* y,
                                         size_t weight_bytes, void* weight_gradient,
                                         size_t workspace_bytes, void* workspace,
                                         size_t /*reserve_bytes*/, void* reserve) {
  const Call call(*rnn, *x_shape);
  if (mode != CUDNN_WGRAD_MODE_ADD) return CUDNN_STATUS_NOT_SUPPORTED;
  if (!call.Fits(*x_shape, *y_shape, *h_shape, weight_bytes, workspace_bytes,
                 {x, y, hx, weight_gradient, workspace, reserve})) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  return Run(handle, workspace, [=] {
    Values sums = call.Read(weight_gradient, call.layer.CountWeights());
    std::ranges::transform(sums, WeightGradients().at(reserve), sums.begin(), std::plus());
    WeightGradients().erase(reserve);
    call.Write(sums, weight_gradient);
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace shoal::simulator
