#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "mxnet-cpp/ndarray.h"

namespace mxnet {
namespace cpp {

// Chooses by the array's name. It leaves weights and unknown names to derived classes.
class Initializer {
 public:
  virtual ~Initializer() = default;

  static bool StringStartWith(const std::string& name, const std::string& start) {
    return name.compare(0, start.size(), start) == 0;
  }

  static bool StringEndWith(const std::string& name, const std::string& end) {
    return name.size() >= end.size() &&
           name.compare(name.size() - end.size(), end.size(), end) == 0;
  }

  virtual void operator()(const std::string& name, NDArray* arr) {
    if (StringStartWith(name, "upsampling")) return InitBilinear(arr);
    if (StringEndWith(name, "weight")) return InitWeight(arr);
    if (!InitIfConstant(name, arr) && !InitIfQuantized(name, arr)) InitDefault(arr);
  }

 protected:
  virtual void InitZero(NDArray* arr) { *arr = 0; }
  virtual void InitOne(NDArray* arr) { *arr = 1; }
  virtual void InitBias(NDArray* arr) { *arr = 0; }
  virtual void InitGamma(NDArray* arr) { *arr = 1; }
  virtual void InitBeta(NDArray* arr) { *arr = 0; }
  virtual void InitWeight(NDArray* /*arr*/) {}
  virtual void InitDefault(NDArray* /*arr*/) {}
  virtual void InitQuantizedBias(NDArray* arr) { *arr = 0; }

  virtual void InitQuantizedWeight(NDArray* arr) {
    NDArray drawn(arr->GetShape(), arr->GetContext());
    NDArray::SampleUniform(-127, 127, &drawn);
    drawn.CopyTo(arr);
  }

  // The kernels with which a Deconvolution interpolates.
  virtual void InitBilinear(NDArray* arr) {
    const Shape shape(arr->GetShape());
    detail::Require(shape.ndim() == 4, "a bilinear kernel needs 4 axes, but has shape ", shape);
    const index_t scale = (shape[3] + 1) / 2;
    const float center = scale - (scale % 2 == 1 ? 1 : 0.5f);
    const auto tent = [=](size_t place) { return 1 - std::abs(place - center) / scale; };
    std::vector<mx_float> values(shape.Size());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = tent(i % shape[3]) * tent(i / shape[3] % shape[2]);
    }
    NDArray(values, shape, Context::cpu()).CopyTo(arr);
  }

  // These two say whether the name was one of theirs.
  bool InitIfConstant(const std::string& name, NDArray* arr) {
    return InitByEnding(name, arr,
                        {{"bias", &Initializer::InitBias},
                         {"gamma", &Initializer::InitGamma},
                         {"beta", &Initializer::InitBeta},
                         {"moving_mean", &Initializer::InitZero},
                         {"moving_var", &Initializer::InitOne},
                         {"moving_inv_var", &Initializer::InitZero},
                         {"moving_avg", &Initializer::InitZero},
                         {"min", &Initializer::InitZero},
                         {"max", &Initializer::InitOne}});
  }

  bool InitIfQuantized(const std::string& name, NDArray* arr) {
    return InitByEnding(name, arr,
                        {{"weight_quantize", &Initializer::InitQuantizedWeight},
                         {"bias_quantize", &Initializer::InitQuantizedBias}});
  }

 private:
  struct Rule {
    const char* ending;
    void (Initializer::*init)(NDArray*);
  };

  bool InitByEnding(const std::string& name, NDArray* arr, std::initializer_list<Rule> rules) {
    for (const Rule& rule : rules) {
      if (!StringEndWith(name, rule.ending)) continue;
      (this->*rule.init)(arr);
      return true;
    }
    return false;
  }
};

// This and the classes below fill an array whatever its name, biases too.
class Constant : public Initializer {
 public:
  explicit Constant(float constant) : value(constant) {}
  void operator()(const std::string& /*name*/, NDArray* arr) override { *arr = value; }

 protected:
  float value;
};

class Zero : public Constant {
 public:
  Zero() : Constant(0) {}
};

class One : public Constant {
 public:
  One() : Constant(1) {}
};

class Uniform : public Initializer {
 public:
  explicit Uniform(float scale) : Uniform(-scale, scale) {}
  Uniform(float low, float high) : begin(low), end(high) {}

  void operator()(const std::string& name, NDArray* arr) override {
    if (!InitIfQuantized(name, arr)) NDArray::SampleUniform(begin, end, arr);
  }

 protected:
  float begin, end;
};

class Normal : public Initializer {
 public:
  Normal(float mean, float deviation) : mu(mean), sigma(deviation) {}

  void operator()(const std::string& name, NDArray* arr) override {
    if (!InitIfQuantized(name, arr)) NDArray::SampleGaussian(mu, sigma, arr);
  }

 protected:
  float mu, sigma;
};

class Bilinear : public Initializer {
 public:
  Bilinear() {}

  void operator()(const std::string& name, NDArray* arr) override {
    if (!InitIfQuantized(name, arr)) InitBilinear(arr);
  }
};

// The bound or deviation is the root of magnitude / fan. A vector has no fans: it gets the constant
// that its name calls for, or else both are taken to be its length.
class Xavier : public Initializer {
 public:
  enum RandType { gaussian, uniform };
  enum FactorType { avg, in, out };

  Xavier(RandType distribution = gaussian, FactorType fan = avg, float size = 3)
      : rand_type(distribution), factor_type(fan), magnitude(size) {}

  void operator()(const std::string& name, NDArray* arr) override {
    const Shape shape(arr->GetShape());
    if (InitIfQuantized(name, arr) || (shape.ndim() == 1 && InitIfConstant(name, arr))) return;
    const float scale = std::sqrt(magnitude / Fan(shape));
    if (rand_type == uniform) return NDArray::SampleUniform(-scale, scale, arr);
    NDArray::SampleGaussian(0, scale, arr);
  }

  RandType rand_type;
  FactorType factor_type;
  float magnitude;

 private:
  float Fan(const Shape& shape) const {
    const float size = static_cast<float>(shape.Size());
    if (shape.ndim() == 1) return size;
    const float fan_in = size / shape[0];
    const float fan_out = size / shape[1];
    if (factor_type == avg) return (fan_in + fan_out) / 2;
    return factor_type == in ? fan_in : fan_out;
  }
};

class MSRAPrelu : public Xavier {
 public:
  explicit MSRAPrelu(FactorType fan = avg, float slope = 0.25f)
      : Xavier(gaussian, fan, 2 / (1 + slope * slope)) {}
};

}  // namespace cpp
}  // namespace mxnet
