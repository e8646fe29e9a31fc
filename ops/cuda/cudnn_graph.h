#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <shoal/engine/dtype.h>
#include <shoal/engine/engine.h>

namespace shoal::gpu {

// One of a convolution's three products, over two or three spatial axes.
struct ConvolutionProblem {
  enum class Result { kOutput, kDataGradient, kWeightGradient };

  // Says everything that a plan depends on, in one line.
  std::string Describe() const;

  Result result = Result::kOutput;
  DType dtype = DType::kFloat32;
  bool channels_last = false;
  bool deterministic = false;
  std::vector<int64_t> data;
  std::vector<int64_t> weight;
  std::vector<int64_t> output;
  std::vector<int64_t> stride;
  std::vector<int64_t> dilate;
  std::vector<int64_t> pad;
};

// Each is the value or its gradient, as the problem's result implies.
struct ConvolutionOperands {
  void* data;
  void* weight;
  void* output;
};

// Loads cuDNN.
int64_t CudnnVersion();

// A problem as cuDNN's graph, with the plans that its heuristics propose, best first. Its file is
// the only user of the cudnn-frontend headers. One thread at a time, with the GPU selected.
class CudnnGraph {
 public:
  CudnnGraph(const RunContext& run, const ConvolutionProblem& problem);
  ~CudnnGraph();

  int64_t CountPlans() const;
  // The engine and its settings.
  std::string PlanName(int64_t plan) const;
  // False if the plan does not suit the problem or the card. The next two need it.
  bool TryToBuild(int64_t plan);
  int64_t WorkspaceBytes(int64_t plan) const;
  void Run(const RunContext& run, int64_t plan, const ConvolutionOperands& operands,
           void* workspace) const;

 private:
  struct Frontend;
  std::unique_ptr<Frontend> frontend_;
};

}  // namespace shoal::gpu
