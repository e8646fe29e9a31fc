#pragma once

#include <cmath>
#include <limits>
#include <variant>

#include "ops/host_device.h"
#include "ops/optimizer.h"

// The arithmetic of the optimizers. A rule updates one element, given `Rates`, which differ
// between keys and steps, and the element's kStates states.

namespace shoal {

struct Rates {
  float lr;
  float wd;
  // Moving averages start at 0. These make up for it, in those of the gradient and of its square.
  float unbias_mean;
  float unbias_square;
};

// MXNet turns a bound off by making it negative.
inline float BoundOrInfinity(float bound) {
  return bound < 0 ? std::numeric_limits<float>::infinity() : bound;
}

SHOAL_HOST_DEVICE inline float ClipTo(float limit, float value) {
  return value > limit ? limit : (value < -limit ? -limit : value);
}

SHOAL_HOST_DEVICE inline float SignOf(float value) {
  return value > 0 ? 1.0F : (value < 0 ? -1.0F : 0.0F);
}

SHOAL_HOST_DEVICE inline float MovingAverage(float decay, float average, float value) {
  return decay * average + (1 - decay) * value;
}

SHOAL_HOST_DEVICE inline float MovingSquare(float decay, float average, float value) {
  return decay * average + (1 - decay) * value * value;
}

// MXNet's optimizers differ in whether weight decay is added before clipping, after it or not here.
struct GradientTransform {
  float rescale;
  float limit;  // Infinity if there is no clipping.

  SHOAL_HOST_DEVICE float Clip(float gradient) const { return ClipTo(limit, rescale * gradient); }
  SHOAL_HOST_DEVICE float ClipThenDecay(Rates rates, float gradient, float weight) const {
    return Clip(gradient) + rates.wd * weight;
  }
  SHOAL_HOST_DEVICE float DecayThenClip(Rates rates, float gradient, float weight) const {
    return ClipTo(limit, rescale * gradient + rates.wd * weight);
  }
};

struct SgdRule {
  static constexpr int kStates = 0;
  GradientTransform transform;

  SHOAL_HOST_DEVICE void operator()(Rates rates, float gradient, float& weight,
                                    float* /*states*/) const {
    weight -= rates.lr * transform.ClipThenDecay(rates, gradient, weight);
  }
};

struct MomentumRule {
  static constexpr int kStates = 1;
  GradientTransform transform;
  float momentum;

  SHOAL_HOST_DEVICE void operator()(Rates rates, float gradient, float& weight,
                                    float* states) const {
    states[0] = momentum * states[0] - rates.lr * transform.ClipThenDecay(rates, gradient, weight);
    weight += states[0];
  }
};

struct NesterovRule {
  static constexpr int kStates = 1;
  GradientTransform transform;
  float momentum;
  // MXNet's optimizer overwrites the weight before it reads it again for the momentum's decay.
  bool decays_new_weight = true;

  SHOAL_HOST_DEVICE void operator()(Rates rates, float gradient, float& weight,
                                    float* states) const {
    const float descent = rates.lr * transform.ClipThenDecay(rates, gradient, weight);
    const float kept = momentum * states[0];
    const float next = weight + (momentum * (kept - descent) - descent);
    const float decayed = decays_new_weight ? next : weight;
    states[0] = kept - rates.lr * transform.ClipThenDecay(rates, gradient, decayed);
    weight = next;
  }
};

// The moving averages of the gradient and of its square, as the first two states.
struct Moments {
  float beta1;
  float beta2;
  float epsilon;

  SHOAL_HOST_DEVICE void Add(float gradient, float* states) const {
    states[0] = MovingAverage(beta1, states[0], gradient);
    states[1] = MovingSquare(beta2, states[1], gradient);
  }

  // The decay is apart from the gradient, so the moments do not scale it.
  SHOAL_HOST_DEVICE float Direction(Rates rates, float weight, const float* states) const {
    return rates.unbias_mean * states[0] / (sqrtf(rates.unbias_square * states[1]) + epsilon) +
           rates.wd * weight;
  }
};

// The bias correction is part of `rates.lr`.
struct AdamRule {
  static constexpr int kStates = 2;
  GradientTransform transform;
  Moments moments;

  SHOAL_HOST_DEVICE void operator()(Rates rates, float gradient, float& weight,
                                    float* states) const {
    moments.Add(transform.DecayThenClip(rates, gradient, weight), states);
    weight -= rates.lr * states[0] / (sqrtf(states[1]) + moments.epsilon);
  }
};

struct AdamWRule {
  static constexpr int kStates = 2;
  GradientTransform transform;
  Moments moments;

  SHOAL_HOST_DEVICE void operator()(Rates rates, float gradient, float& weight,
                                    float* states) const {
    moments.Add(transform.Clip(gradient), states);
    weight -= rates.lr * moments.Direction(rates, weight, states);
  }
};

// LAMB's first half.
struct MomentsRule {
  static constexpr int kStates = 2;
  GradientTransform transform;
  Moments moments;

  SHOAL_HOST_DEVICE void operator()(Rates /*rates*/, float gradient, float& /*weight*/,
                                    float* states) const {
    moments.Add(transform.Clip(gradient), states);
  }
};

// LAMB's second half. It computes the direction again, which is cheaper than to have stored it.
struct TrustRule {
  static constexpr int kStates = 2;
  Moments moments;
  float least_norm;
  float greatest_norm;

  // What multiplies a tensor's learning rate.
  SHOAL_HOST_DEVICE float Ratio(Squares tensor) const {
    double norm = sqrt(tensor.values);
    if (norm < least_norm) norm = least_norm;
    if (norm > greatest_norm) norm = greatest_norm;
    return norm == 0 || tensor.step == 0 ? 1.0F : static_cast<float>(norm / sqrt(tensor.step));
  }

  SHOAL_HOST_DEVICE void operator()(Rates rates, float /*gradient*/, float& weight,
                                    float* states) const {
    weight -= rates.lr * moments.Direction(rates, weight, states);
  }
};

struct AdaGradRule {
  static constexpr int kStates = 1;
  GradientTransform transform;
  float epsilon;

  SHOAL_HOST_DEVICE void operator()(Rates rates, float gradient, float& weight,
                                    float* states) const {
    const float clipped = transform.Clip(gradient);
    states[0] += clipped * clipped;
    weight -= rates.lr * (clipped / sqrtf(states[0] + epsilon) + rates.wd * weight);
  }
};

struct RmsPropRule {
  static constexpr int kStates = 1;
  GradientTransform transform;
  float gamma1;
  float epsilon;
  float weight_limit;

  SHOAL_HOST_DEVICE void operator()(Rates rates, float gradient, float& weight,
                                    float* states) const {
    const float direction = transform.DecayThenClip(rates, gradient, weight);
    states[0] = MovingSquare(gamma1, states[0], direction);
    weight = ClipTo(weight_limit, weight - rates.lr * direction / sqrtf(states[0] + epsilon));
  }
};

// The states are the mean square, the mean and the last change.
struct CenteredRmsPropRule {
  static constexpr int kStates = 3;
  GradientTransform transform;
  float gamma1;
  float gamma2;
  float epsilon;
  float weight_limit;

  SHOAL_HOST_DEVICE void operator()(Rates rates, float gradient, float& weight,
                                    float* states) const {
    const float direction = transform.DecayThenClip(rates, gradient, weight);
    states[0] = MovingSquare(gamma1, states[0], direction);
    states[1] = MovingAverage(gamma1, states[1], direction);
    // Under a steady gradient, rounding can take this below 0.
    const float variance = states[0] - states[1] * states[1];
    const float deviation = sqrtf((variance < 0 ? 0 : variance) + epsilon);
    states[2] = gamma2 * states[2] - rates.lr * direction / deviation;
    weight = ClipTo(weight_limit, weight + states[2]);
  }
};

// It has no learning rate.
struct AdaDeltaRule {
  static constexpr int kStates = 2;
  GradientTransform transform;
  float rho;
  float epsilon;

  SHOAL_HOST_DEVICE void operator()(Rates rates, float gradient, float& weight,
                                    float* states) const {
    const float clipped = transform.Clip(gradient);
    states[0] = MovingSquare(rho, states[0], clipped);
    const float change = sqrtf(states[1] + epsilon) / sqrtf(states[0] + epsilon) * clipped;
    states[1] = MovingSquare(rho, states[1], change);
    weight -= change + rates.wd * weight;
  }
};

// The states are z and the sum of squares.
struct FtrlRule {
  static constexpr int kStates = 2;
  GradientTransform transform;
  float lambda;
  float beta;

  SHOAL_HOST_DEVICE void operator()(Rates rates, float gradient, float& weight,
                                    float* states) const {
    if (rates.lr == 0) return;  // A frozen weight, or the end of a schedule.
    const float clipped = transform.Clip(gradient);
    const float squares = states[1] + clipped * clipped;
    const float z = states[0] + (clipped - (sqrtf(squares) - sqrtf(states[1])) * weight / rates.lr);
    states[0] = z;
    states[1] = squares;
    const float shrunk = (SignOf(z) * lambda - z) / ((beta + sqrtf(squares)) / rates.lr + rates.wd);
    weight = fabsf(z) <= lambda ? 0 : shrunk;
  }
};

// As in MXNet, the sign is that of the gradient as it was given.
struct SignSgdRule {
  static constexpr int kStates = 0;
  GradientTransform transform;

  SHOAL_HOST_DEVICE void operator()(Rates rates, float gradient, float& weight,
                                    float* /*states*/) const {
    weight = (1 - rates.lr * rates.wd) * weight - rates.lr * SignOf(gradient);
  }
};

struct SignumRule {
  static constexpr int kStates = 1;
  GradientTransform transform;
  float momentum;
  float decoupled_wd;

  SHOAL_HOST_DEVICE void operator()(Rates rates, float gradient, float& weight,
                                    float* states) const {
    const float direction = transform.ClipThenDecay(rates, gradient, weight);
    states[0] = MovingAverage(momentum, states[0], -direction);
    weight = (1 - rates.lr * decoupled_wd) * weight + rates.lr * SignOf(states[0]);
  }
};

using UpdateRule =
    std::variant<SgdRule, MomentumRule, NesterovRule, AdamRule, AdamWRule, MomentsRule, TrustRule,
                 AdaGradRule, RmsPropRule, CenteredRmsPropRule, AdaDeltaRule, FtrlRule, SignSgdRule,
                 SignumRule>;

}  // namespace shoal
