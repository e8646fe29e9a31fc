#include "ops/cuda/cudnn_graph.h"

#define CUDNN_FRONTEND_SKIP_JSON_LIB
#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#include <cudnn_frontend.h>

#include <map>
#include <mutex>
#include <tuple>

#include <shoal/engine/shape.h>

#include "engine/cuda/check.h"
#include "ops/cuda/cudnn.h"
#include "ops/cuda/cudnn_attention.h"
#include "ops/cuda/gpu_kernel.h"

// The headers look up cuDNN's functions in this library.
void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace shoal::gpu {
namespace {

namespace fe = cudnn_frontend;
using Result = ConvolutionProblem::Result;
using TensorHandle = std::shared_ptr<fe::graph::Tensor_attributes>;

enum Uid : int64_t { kDataUid = 1, kWeightUid, kOutputUid };

void CheckCudnn(fe::error_t status, const char* action) {
  if (status.is_bad()) Fail("cuDNN failed while ", action, ": ", status.get_message());
}

int ComputeCapability(int device) {
  int major = 0;
  int minor = 0;
  const char* action = "asking for the compute capability";
  Check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device), action);
  Check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device), action);
  return major * 10 + minor;
}

fe::DataType_t TypeOf(DType dtype) {
  if (dtype == DType::kBfloat16) return fe::DataType_t::BFLOAT16;
  return dtype == DType::kFloat16 ? fe::DataType_t::HALF : fe::DataType_t::FLOAT;
}

void Configure(fe::graph::Graph& graph, int device, DType dtype) {
  // Left to themselves, the headers would load a second CUDA runtime for the last two. Plans that
  // are in use are never freed, so no captured graph has to keep one.
  graph.set_io_data_type(TypeOf(dtype))
      .set_compute_data_type(fe::DataType_t::FLOAT)
      .set_sm_version(ComputeCapability(device))
      .set_cuda_graph_retention(fe::CudaGraphRetention_t::NONE);
}

std::vector<int64_t> StridesOf(const std::vector<int64_t>& dims, bool channels_last) {
  std::vector<int64_t> strides(dims.size(), 1);
  int64_t size = channels_last ? dims[1] : 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (channels_last && axis == 1) continue;
    strides[axis] = size;
    size *= dims[axis];
  }
  return strides;
}

void AddProduct(fe::graph::Graph& graph, const ConvolutionProblem& problem) {
  const auto describe = [&](fe::graph::Tensor_attributes & tensor, Uid uid) -> auto& {
    const std::vector<int64_t>& dims =
        uid == kDataUid ? problem.data : (uid == kWeightUid ? problem.weight : problem.output);
    return tensor.set_uid(uid)
        .set_dim(dims)
        .set_stride(StridesOf(dims, problem.channels_last))
        .set_alignment(kLibraryAlignmentBytes);
  };
  const auto input = [&](Uid uid) {
    fe::graph::Tensor_attributes tensor;
    return graph.tensor(describe(tensor, uid));
  };
  const auto window = [&](auto attributes) {
    attributes.set_padding(problem.pad).set_stride(problem.stride).set_dilation(problem.dilate);
    return attributes;
  };
  const auto result = [&](const TensorHandle& tensor, Uid uid) {
    describe(*tensor, uid).set_output(true);
  };
  switch (problem.result) {
    case Result::kOutput:
      return result(graph.conv_fprop(input(kDataUid), input(kWeightUid),
                                     window(fe::graph::Conv_fprop_attributes())),
                    kOutputUid);
    case Result::kDataGradient:
      return result(graph.conv_dgrad(input(kOutputUid), input(kWeightUid),
                                     window(fe::graph::Conv_dgrad_attributes())),
                    kDataUid);
    case Result::kWeightGradient:
      return result(graph.conv_wgrad(input(kOutputUid), input(kDataUid),
                                     window(fe::graph::Conv_wgrad_attributes())),
                    kWeightUid);
  }
}

enum AttentionUid : int64_t {
  kQueryUid = 1,  // Then the key's and the value's.
  kQueryGradUid = kQueryUid + 3,
  kAttendedUid = kQueryGradUid + 3,
  kAttendedGradUid,
  kLogSumUid
};

void AddAttention(fe::graph::Graph& graph, const AttentionSizes& sizes, CudnnAttention::Pass pass) {
  const auto describe = [&](fe::graph::Tensor_attributes & tensor, int64_t uid) -> auto& {
    tensor.set_uid(uid).set_alignment(kLibraryAlignmentBytes);
    if (uid == kLogSumUid) {
      return tensor.set_data_type(fe::DataType_t::FLOAT)
          .set_dim({sizes.batch, sizes.heads, sizes.time, 1})
          .set_stride({sizes.heads * sizes.time, sizes.time, 1, 1});
    }
    const int64_t row = uid < kAttendedUid ? 3 * sizes.width : sizes.width;
    return tensor.set_dim({sizes.batch, sizes.heads, sizes.time, sizes.head_size})
        .set_stride({sizes.time * row, sizes.head_size, row, 1});
  };
  const auto input = [&](int64_t uid) {
    fe::graph::Tensor_attributes tensor;
    return graph.tensor(describe(tensor, uid));
  };
  graph.set_intermediate_data_type(fe::DataType_t::FLOAT);
  const std::array parts = {input(kQueryUid), input(kQueryUid + 1), input(kQueryUid + 2)};
  if (pass == CudnnAttention::Pass::kForward) {
    fe::graph::SDPA_attributes settings;
    settings.set_generate_stats(true).set_causal_mask(true).set_attn_scale(sizes.scale);
    const auto [output, log_sums] = graph.sdpa(parts[0], parts[1], parts[2], settings);
    describe(*output, kAttendedUid).set_output(true);
    describe(*log_sums, kLogSumUid).set_output(true);
    return;
  }
  fe::graph::SDPA_backward_attributes settings;
  settings.set_causal_mask(true).set_attn_scale(sizes.scale);
  int64_t uid = kQueryGradUid;
  for (const TensorHandle& gradient :
       graph.sdpa_backward(parts[0], parts[1], parts[2], input(kAttendedUid),
                           input(kAttendedGradUid), input(kLogSumUid), settings)) {
    describe(*gradient, uid++).set_output(true);
  }
}

// For older versions the headers copy and clear memory themselves, with a second CUDA runtime and
// from buffers that a captured graph would outlive.
bool RunsAttentionBackwardAlone(int64_t time) {
  return CudnnVersion() > 91500 || (CudnnVersion() >= 90600 && time % 128 == 0);
}

bool TryToPlan(fe::graph::Graph& graph, cudnnHandle_t handle) {
  if (graph.validate().is_bad() || graph.build_operation_graph(handle).is_bad() ||
      graph.create_execution_plans({fe::HeurMode_t::A}).is_bad()) {
    return false;
  }
  graph.deselect_numeric_notes({fe::NumericalNote_t::DOWN_CONVERT_INPUTS});
  return graph.check_support().is_good() && graph.build_plans().is_good();
}

}  // namespace

std::string ConvolutionProblem::Describe() const {
  constexpr std::array kResults = {"output", "data gradient", "weight gradient"};
  return StrCat(kResults.at(static_cast<size_t>(result)), " in ", dtype,
                channels_last ? ", channels-last" : "", deterministic ? ", deterministic" : "",
                ", data ", Shape(data), ", weight ", Shape(weight), ", stride ", Shape(stride),
                ", dilate ", Shape(dilate), ", pad ", Shape(pad));
}

int64_t CudnnVersion() {
  static const size_t version = [] {
    fe::cudnn_dlhandle = OpenLibrary(kCudnnLibrary);
    return SHOAL_LIBRARY_FUNCTION(kCudnnLibrary, cudnnGetVersion)();
  }();
  return static_cast<int64_t>(version);
}

struct CudnnGraph::Frontend : fe::graph::Graph {};

CudnnGraph::CudnnGraph(const RunContext& run, const ConvolutionProblem& problem) {
  CudnnVersion();
  frontend_ = std::make_unique<Frontend>();
  Frontend& graph = *frontend_;
  Configure(graph, run.ctx.id, problem.dtype);
  AddProduct(graph, problem);
  CheckCudnn(graph.validate(), "checking a convolution");
  CheckCudnn(graph.build_operation_graph(CudnnHandleFor(run)), "describing a convolution");
  CheckCudnn(graph.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}),
             "listing plans");
  graph.deselect_numeric_notes({fe::NumericalNote_t::DOWN_CONVERT_INPUTS});
  if (problem.deterministic) graph.deselect_numeric_notes({fe::NumericalNote_t::NONDETERMINISTIC});
}

CudnnGraph::~CudnnGraph() = default;

int64_t CudnnGraph::CountPlans() const { return frontend_->get_execution_plan_count(); }

std::string CudnnGraph::PlanName(int64_t plan) const {
  std::string name;
  CheckCudnn(frontend_->get_plan_name_at_index(plan, name), "naming a plan");
  return name;
}

bool CudnnGraph::TryToBuild(int64_t plan) { return frontend_->build_plan_at_index(plan).is_good(); }

int64_t CudnnGraph::WorkspaceBytes(int64_t plan) const {
  int64_t bytes = 0;
  CheckCudnn(frontend_->get_workspace_size_plan_at_index(plan, bytes), "sizing a workspace");
  return bytes;
}

void CudnnGraph::Run(const RunContext& run, int64_t plan, const ConvolutionOperands& operands,
                     void* workspace) const {
  RequireLibraryAlignment({operands.data, operands.weight, operands.output});
  std::unordered_map<int64_t, void*> places = {
      {kDataUid, operands.data}, {kWeightUid, operands.weight}, {kOutputUid, operands.output}};
  CheckCudnn(frontend_->execute_plan_at_index(CudnnHandleFor(run), places, workspace, plan),
             "running a convolution");
}

struct CudnnAttention::Frontend : fe::graph::Graph {};

const CudnnAttention* CudnnAttention::For(int device, const AttentionSizes& sizes, DType dtype,
                                          Pass pass) {
  if (dtype == DType::kFloat32) return nullptr;
  CudnnVersion();
  if (pass == Pass::kBackward && !RunsAttentionBackwardAlone(sizes.time)) return nullptr;
  const CudnnPlanning planning(device);  // Also guards the map.
  const std::tuple key(device, sizes.batch, sizes.time, sizes.heads, sizes.head_size, dtype, pass);
  static auto* const plans = new std::map<std::decay_t<decltype(key)>, const CudnnAttention*>;
  if (const auto known = plans->find(key); known != plans->end()) return known->second;
  auto frontend = std::make_unique<Frontend>();
  Configure(*frontend, device, dtype);
  AddAttention(*frontend, sizes, pass);
  const CudnnAttention* plan = nullptr;
  if (TryToPlan(*frontend, planning.handle())) {
    plan = new CudnnAttention(std::move(frontend), sizes.width * SizeOf(dtype));
  }
  return (*plans)[key] = plan;
}

CudnnAttention::CudnnAttention(std::unique_ptr<Frontend> frontend, int64_t part_bytes)
    : frontend_(std::move(frontend)), part_bytes_(part_bytes) {
  CheckCudnn(frontend_->get_workspace_size(workspace_bytes_), "sizing a workspace");
}

CudnnAttention::~CudnnAttention() = default;

void CudnnAttention::Run(const RunContext& run, const AttentionOperands& operands,
                         void* workspace) const {
  RequireLibraryAlignment({operands.data, operands.output, operands.log_sums, operands.output_grad,
                           operands.data_grad});
  std::unordered_map<int64_t, void*> places = {{kAttendedUid, operands.output},
                                               {kLogSumUid, operands.log_sums}};
  const auto add_parts = [&](int64_t uid, void* data) {
    for (int part = 0; part < 3; ++part) {
      places[uid + part] = static_cast<std::byte*>(data) + part * part_bytes_;
    }
  };
  add_parts(kQueryUid, operands.data);
  if (operands.data_grad != nullptr) {
    add_parts(kQueryGradUid, operands.data_grad);
    places[kAttendedGradUid] = operands.output_grad;
  }
  const std::lock_guard lock(mutex_);
  CheckCudnn(frontend_->execute(CudnnHandleFor(run), places, workspace), "running attention");
}

}  // namespace shoal::gpu
