#pragma once

#include <chrono>
#include <cstdint>

namespace shoal {

// Samples a second over several stretches of time, leaving out the pauses between them.
class Throughput {
 public:
  void Start() { start_ = Clock::now(); }
  void Stop(int64_t samples) {
    elapsed_ += Clock::now() - start_;
    samples_ += samples;
  }

  double samples_per_second() const {
    return samples_ == 0 ? 0 : static_cast<double>(samples_) / elapsed_.count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_;
  std::chrono::duration<double> elapsed_{0};
  int64_t samples_ = 0;
};

}  // namespace shoal
