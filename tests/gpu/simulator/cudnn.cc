// cuDNN's backend, as far as NVIDIA's frontend headers use it for a lone convolution and for
// attention.
#include "gpu/simulator/cudnn.h"

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <utility>

#include "gpu/simulator/convolution.h"
#include "gpu/simulator/descriptor.h"
#include "gpu/simulator/fused_graph.h"
#include "gpu/simulator/simulator.h"

namespace shoal::simulator {
namespace {

struct EngineTraits {
  float milliseconds;
  int64_t workspace_bytes;
  std::vector<cudnnBackendNumericalNote_t> notes;
};

const std::vector<EngineTraits>& Engines() {
  constexpr auto kUnordered = CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  static const std::vector<EngineTraits> engines = {
      {1, 0, {}},
      {1, 0, {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}},
      {1, 0, {}},
      {40, 0, {kUnordered}},
      {70, 0, {}},
      {30, 5000, {kUnordered}},
      {2, int64_t{1} << 30, {kUnordered}}};
  return engines;
}

Descriptor& As(cudnnBackendDescriptor_t handle) { return *reinterpret_cast<Descriptor*>(handle); }

size_t SizeOfElement(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN || type == CUDNN_TYPE_CHAR) return 1;
  const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE ||
                    type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE;
  return wide ? 8 : 4;
}

struct Operation {
  Convolution::Role result;
  std::array<cudnnBackendAttributeName_t, 3> operands;
  cudnnBackendAttributeName_t window;
};

Operation OperationOf(cudnnBackendDescriptorType_t type) {
  if (type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
    return {Convolution::kOutput,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC};
  }
  if (type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    return {
        Convolution::kData,
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC};
  }
  return {Convolution::kWeight,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC};
}

Convolution ConvolutionOf(const Descriptor& operation, const Descriptor& pack) {
  const Operation names = OperationOf(operation.type);
  const Descriptor& window = operation.Child(names.window);
  Convolution convolution{.stride = window.List<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                          .dilate = window.List<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS),
                          .pad = window.List<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)};
  for (const cudnnBackendAttributeName_t name : names.operands) {
    const Descriptor& tensor = operation.Child(name);
    const auto type = tensor.List<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)[0];
    convolution.operands.push_back({{MemoryOf(tensor, pack), DTypeOf(type)},
                                    tensor.List<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS),
                                    tensor.List<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)});
  }
  return convolution;
}

template <class T>
cudnnStatus_t Answer(const std::vector<T>& list, int64_t room, int64_t* count, void* elements) {
  if (count != nullptr) *count = std::ssize(list);
  if (elements != nullptr) {
    std::copy_n(list.begin(), std::min(room, std::ssize(list)), static_cast<T*>(elements));
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t Propose(const Descriptor& heuristics, int64_t room, int64_t* count, void* configs) {
  const auto mode = heuristics.List<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE)[0];
  *count = mode == CUDNN_HEUR_MODE_FALLBACK ? 0 : std::ssize(Engines());
  for (int64_t i = 0; i < std::min(room, *count); ++i) {
    Descriptor& config = As(static_cast<cudnnBackendDescriptor_t*>(configs)[i]);
    config.engine = static_cast<CudnnEngine>(i);
    config.children = heuristics.children;
  }
  return CUDNN_STATUS_SUCCESS;
}

const std::vector<Descriptor>& OperationsOf(const Descriptor& plan) {
  return plan.Child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
      .Child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
      .children.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
}

// Null if the operations are not valid.
std::function<void()> Prepare(const std::vector<Descriptor>& operations, const Descriptor& pack) {
  if (operations.size() > 1) return PrepareFusedGraph(operations, pack);
  const Convolution convolution = ConvolutionOf(operations[0], pack);
  if (!convolution.IsValid()) return nullptr;
  return [=, result = OperationOf(operations[0].type).result] { convolution.Compute(result); };
}

std::mutex runs_mutex;
std::map<CudnnEngine, int64_t> runs;

}  // namespace

std::map<CudnnEngine, int64_t> TakeCudnnRuns() {
  const std::lock_guard lock(runs_mutex);
  return std::exchange(runs, {});
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// For later versions the frontend spells attention as one operation.
size_t cudnnGetVersion() { return std::min(CUDNN_VERSION, 91900); }
const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "the simulator refused"; }
void cudnnGetLastErrorString(char* message, size_t /*room*/) { *message = '\0'; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = reinterpret_cast<cudnnHandle_t>(new cudaStream_t{});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  *reinterpret_cast<cudaStream_t*>(handle) = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  *stream = *reinterpret_cast<cudaStream_t*>(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* handle) {
  *handle = reinterpret_cast<cudnnBackendDescriptor_t>(new Descriptor{type});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  delete reinterpret_cast<Descriptor*>(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  Descriptor& descriptor = As(handle);
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const auto* bytes = static_cast<const std::byte*>(elements);
    descriptor.values[name].assign(bytes, bytes + count * SizeOfElement(type));
    return CUDNN_STATUS_SUCCESS;
  }
  for (int64_t i = 0; i < count; ++i) {
    const Descriptor& child = As(static_cast<const cudnnBackendDescriptor_t*>(elements)[i]);
    descriptor.children[name].push_back(child);
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) descriptor.engine = child.engine;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  const Descriptor& plan = As(handle);
  if (plan.type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
  const bool refused = plan.engine == CudnnEngine::kUnbuildable ||
                       (OperationsOf(plan).size() > 1 && plan.engine != CudnnEngine::kFastest);
  return refused ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t room,
                                       int64_t* count, void* elements) {
  const Descriptor& descriptor = As(handle);
  const auto index = static_cast<int64_t>(descriptor.engine);
  switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
      return Propose(descriptor, room, count, elements);
    case CUDNN_ATTR_ENGINECFG_ENGINE:
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG:
      As(*static_cast<cudnnBackendDescriptor_t*>(elements)).engine = descriptor.engine;
      return Answer<int>({0}, 0, count, nullptr);
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
      return Answer<int64_t>({index}, room, count, elements);
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
      return Answer(Engines()[index].notes, room, count, elements);
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
    case CUDNN_ATTR_ENGINECFG_KNOB_CHOICES:
      return Answer<int>({}, room, count, elements);
    case CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE:
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
      return Answer<int64_t>({Engines()[index].workspace_bytes}, room, count, elements);
    default:
      return CUDNN_STATUS_NOT_SUPPORTED;
  }
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  const CudnnEngine engine = As(plan).engine;
  if (engine == CudnnEngine::kUnrunnable) return CUDNN_STATUS_NOT_SUPPORTED;
  const std::function<void()> compute = Prepare(OperationsOf(As(plan)), As(pack));
  if (!compute) return CUDNN_STATUS_BAD_PARAM;
  {
    const std::lock_guard lock(runs_mutex);
    ++runs[engine];
  }
  void* workspace = As(pack).List<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)[0];
  const cudaError_t status = Enqueue(*reinterpret_cast<cudaStream_t*>(handle), [=] {
    const EngineTraits& traits = Engines()[static_cast<size_t>(engine)];
    if (traits.workspace_bytes > 0) std::memset(workspace, 0xFF, traits.workspace_bytes);
    AdvanceClock(traits.milliseconds);
    compute();
  });
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace shoal::simulator
