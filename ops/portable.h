#pragma once

#include <cmath>

#include <shoal/engine/error.h>
#include <shoal/ops/operator.h>

#include "ops/families.h"
#include "ops/loop.h"
#include "ops/registry.h"

// Kernels that are written once, as templates over CpuDevice and GpuDevice. Their loops' bodies are
// lambdas marked SHOAL_KERNEL. For nvcc's sake those stand in public functions, outside generic
// lambdas, and capture only local values.

#ifdef __CUDACC__
#define SHOAL_KERNEL __device__
#else
#define SHOAL_KERNEL
#endif

namespace shoal {

inline void RequireFloats(const TensorSpec& spec) {
  Require(spec.dtype == DType::kFloat32, "its kernel takes float32, not ", spec.dtype,
          "; put a Cast before it");
}

// Unless it overrides Backward, all its gradients are 0.
template <class Device>
class PortableKernel : public Operator {
 public:
  void Backward(const OpContext& context, const BackwardArgs& args) override {
    ZeroGradients(context, args.input_grads);
  }
  bool CanReplay() const override { return true; }

  static void ZeroGradients(const OpContext& context, std::span<const Tensor> gradients) {
    for (const Tensor& gradient : gradients) {
      if (gradient.wanted()) Device::Zero(context.run, gradient);
    }
  }
};

// How terms are combined, and what is then done to the total.
struct Reducer {
  enum class Kind { kSum, kProduct, kMax, kMin };

  SHOAL_HOST_DEVICE double Start() const {
    if (kind == Kind::kMax || kind == Kind::kMin) return kind == Kind::kMax ? -INFINITY : INFINITY;
    return kind == Kind::kSum ? 0 : 1;
  }
  // A NaN is kept.
  SHOAL_HOST_DEVICE double Combine(double total, double term) const {
    if (kind == Kind::kSum) return total + term;
    if (kind == Kind::kProduct) return total * term;
    return (kind == Kind::kMax ? term > total : term < total) || term != term ? term : total;
  }
  SHOAL_HOST_DEVICE float Finish(double total) const {
    return static_cast<float>(takes_root ? sqrt(total) : total * scale);
  }

  Kind kind = Kind::kSum;
  double scale = 1;
  bool takes_root = false;
};

template <class Term>
struct FoldPart {
  SHOAL_KERNEL void operator()(int64_t item) const {
    const At start = folding.kept.Locate(item % folding.kept.size, folding.kept.origin);
    const int64_t share = (folding.folded.size + folding.parts - 1) / folding.parts;
    const int64_t begin = item / folding.kept.size * share;
    const int64_t end = begin + share < folding.folded.size ? begin + share : folding.folded.size;
    double total = reducer.Start();
    folding.folded.Walk(begin, end, start,
                        [&](At at) { total = reducer.Combine(total, term(at)); });
    if (folding.parts == 1) {
      target[start.a] = reducer.Finish(total);
    } else {
      partial[item] = total;
    }
  }

  Folding folding;
  Reducer reducer;
  Term term;
  float* target;
  double* partial;
};

struct FoldParts {
  SHOAL_KERNEL void operator()(int64_t i) const {
    double total = reducer.Start();
    for (int64_t part = 0; part < parts; ++part) {
      total = reducer.Combine(total, partial[part * kept.size + i]);
    }
    target[kept.Locate(i, kept.origin).a] = reducer.Finish(total);
  }

  Loop kept;
  int64_t parts;
  Reducer reducer;
  float* target;
  const double* partial;
};

// Reduces term(At) into `target`, which is the folding's first view. It uses the start of the
// context's workspace.
template <class Device, class Term>
void Fold(const OpContext& context, const Folding& folding, const Reducer& reducer, float* target,
          const Term& term) {
  auto* partial = reinterpret_cast<double*>(context.workspace);
  Device::ForEach(context.run, folding.kept.size * folding.parts,
                  folding.folded.size / folding.parts,
                  FoldPart<Term>{folding, reducer, term, target, partial});
  if (folding.parts == 1) return;
  Device::ForEach(context.run, folding.kept.size, folding.parts,
                  FoldParts{folding.kept, folding.parts, reducer, target, partial});
}

// The elements of a folding's second view.
struct SecondView {
  SHOAL_KERNEL float operator()(At at) const { return values[at.b]; }
  const float* values;
};

}  // namespace shoal
