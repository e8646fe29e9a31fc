#include <glog/logging.h>

#include <atomic>

#include <shoal/engine/error.h>

#include "ops/cpu_kernel.h"
#include "ops/softmax_output.h"
#include "ops/stray_labels.h"
#include "ops/vector_math.h"

namespace shoal {
namespace {

using enum SoftmaxOutputParams::Input;

std::atomic<bool> allows_stray_labels = false;

void ReportStrayLabel(int64_t row, float label, int64_t classes) {
  const auto describe = [=] {
    return StrCat("the label in row ", row, " is ", label, "; expected 0 to ", classes - 1);
  };
  if (!allows_stray_labels) Fail(describe());
  LOG_FIRST_N(WARNING, 1) << "SoftmaxOutput: " << describe() << ". Such labels match no class";
}

// `x` and `p` may be the same memory.
void Softmax(const float* x, float* p, int64_t classes, int64_t stride) {
  float largest = x[0];
#pragma omp simd reduction(max : largest)
  for (int64_t c = 0; c < classes; ++c) largest = x[c * stride] > largest ? x[c * stride] : largest;
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t c = 0; c < classes; ++c) sum += p[c * stride] = VectorExp(x[c * stride] - largest);
  for (int64_t c = 0; c < classes; ++c) p[c * stride] /= static_cast<float>(sum);
}

class SoftmaxOutputCpu final : public Operator {
 public:
  SoftmaxOutputCpu(const SoftmaxOutputParams& params, const OperatorSetup& setup)
      : geometry_(params, setup) {
    RequireFloat32(setup);
  }

  void Forward(const OpContext& /*context*/, const ForwardArgs& args) override {
    const float* data = args.inputs[kData].data();
    float* output = args.outputs[0].data();
    if (geometry_.inner == 1) {
      ParallelItems(geometry_.outer, geometry_.classes * 2,
                    [=, classes = geometry_.classes](int64_t row) {
                      Softmax(data + row * classes, output + row * classes, classes, 1);
                    });
      return;
    }
    ParallelItems(geometry_.labels(), geometry_.classes * 8,
                  [=, geometry = geometry_](int64_t row) {
                    const int64_t first = geometry.FirstClassOf(row);
                    Softmax(data + first, output + first, geometry.classes, geometry.inner);
                  });
  }

  void Backward(const OpContext& /*context*/, const BackwardArgs& args) override {
    const Tensor& label_gradient = args.input_grads[kLabel];
    if (label_gradient.wanted())
      ZeroBytes(label_gradient.memory, label_gradient.spec->size_bytes());
    float* dx = args.input_grads[kData].data();
    if (dx == nullptr) return;

    const float* p = args.outputs[0].data();
    const float* labels = args.inputs[kLabel].data();
    const int64_t size = args.outputs[0].size();
    if (geometry_.soft_labels) {
      const float scale = geometry_.GradientScale(0);
      ParallelElements(size, [=](int64_t i) { dx[i] = (p[i] - labels[i]) * scale; });
    } else {
      HardGradient(p, labels, dx);
    }
    if (const float* dy = args.output_grads[0].data()) {
      ParallelElements(size, [=](int64_t i) { dx[i] *= dy[i]; });
    }
  }

 private:
  void HardGradient(const float* p, const float* labels, float* dx) const {
    const float scale = geometry_.GradientScale(CountValid(labels));
    ParallelItems(geometry_.labels(), geometry_.classes, [=, geometry = geometry_](int64_t row) {
      const float label = labels[row];
      const int64_t first = geometry.FirstClassOf(row);
      const int64_t stride = geometry.inner;
      const bool ignored = geometry.params.use_ignore && geometry.IsIgnoreLabel(label);
      const auto truth = static_cast<int64_t>(label);
      // The one class with another target is put right afterwards, so that the loop vectorises.
      const float target = geometry.Target(label, truth + 1);
      for (int64_t c = 0; c < geometry.classes; ++c) {
        const float gradient = (p[first + c * stride] - target) * scale;
        dx[first + c * stride] = ignored ? 0 : gradient;
      }
      if (ignored || truth < 0 || truth >= geometry.classes) return;
      dx[first + truth * stride] =
          (p[first + truth * stride] - geometry.Target(label, truth)) * scale;
    });
  }

  int64_t CountValid(const float* labels) const {
    int64_t valid = 0;
    for (int64_t row = 0; row < geometry_.labels(); ++row) {
      if (geometry_.IsIgnoreLabel(labels[row])) continue;
      const bool fits = labels[row] >= 0 && labels[row] < static_cast<float>(geometry_.classes);
      if (!fits) ReportStrayLabel(row, labels[row], geometry_.classes);
      ++valid;
    }
    return valid;
  }

  SoftmaxOutputGeometry geometry_;
};

}  // namespace

void AllowStrayLabels() { allows_stray_labels = true; }

void RegisterSoftmaxOutputCpu(Registry& registry) {
  registry.AddKernel<SoftmaxOutputParams, SoftmaxOutputCpu>(DeviceType::kCpu);
}

}  // namespace shoal
