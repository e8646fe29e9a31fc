#include "gpu/simulator/threads.h"

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <glog/logging.h>

#include <array>
#include <deque>
#include <utility>

#include "gpu/simulator/simulator.h"

namespace shoal::simulator {
namespace {

using boost::context::fiber;

constexpr unsigned kWarpThreads = 32;
constexpr unsigned kMostThreads = 1024;

struct Barrier {
  unsigned arrived = 0;
  uint64_t openings = 0;
};

// A fiber runs thread after thread until one waits, so a kernel that never does needs only one.
class Block {
 public:
  explicit Block(const std::function<void()>& thread) : thread_(thread) {}

  void Run() {
    // Never destroyed: the default engine runs what is left when the program exits.
    static auto& stacks = *new boost::context::pooled_fixedsize_stack(size_t{64} << 10U);
    std::deque<fiber> waiting;
    const auto resume = [&waiting](fiber&& next) {
      if (fiber paused = std::move(next).resume()) waiting.push_back(std::move(paused));
    };
    while (started_ < size_) {
      resume(fiber(std::allocator_arg, stacks, [this](fiber&& caller) {
        caller_ = std::move(caller);
        while (started_ < size_) {
          Become(started_++);
          thread_();
          ++progress_;
        }
        return std::move(caller_);
      }));
    }
    while (!waiting.empty()) {
      const uint64_t before = progress_;
      for (fiber& next : std::exchange(waiting, {})) resume(std::move(next));
      CHECK_NE(progress_, before) << "some threads of a kernel wait for others that never come";
    }
  }

  void WaitForBlock() { Wait(whole_, size_); }

  uint64_t SwapInWarp(uint64_t value, int gap) {
    const unsigned self = current_;
    Barrier& warp = warps_.at(self / kWarpThreads);
    offers_.at(self) = value;
    Wait(warp, kWarpThreads);
    const uint64_t other = offers_.at(self ^ gap);
    Wait(warp, kWarpThreads);
    return other;
  }

 private:
  void Become(unsigned thread) {
    current_ = thread;
    threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y,
                 thread / blockDim.x / blockDim.y};
  }

  void Wait(Barrier& barrier, unsigned members) {
    ++progress_;
    if (++barrier.arrived == members) {
      barrier = {.openings = barrier.openings + 1};
      return;
    }
    const unsigned self = current_;
    for (const uint64_t seen = barrier.openings; barrier.openings == seen;) {
      caller_ = std::move(caller_).resume();
    }
    Become(self);
  }

  const std::function<void()>& thread_;
  unsigned size_ = blockDim.x * blockDim.y * blockDim.z;
  unsigned started_ = 0;
  unsigned current_ = 0;
  uint64_t progress_ = 0;
  fiber caller_;
  Barrier whole_;
  std::array<Barrier, kMostThreads / kWarpThreads> warps_;
  std::array<uint64_t, kMostThreads> offers_;
};

Block* running = nullptr;

}  // namespace

cudaError_t LaunchThreads(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  const unsigned size = block.x * block.y * block.z;
  if (size == 0 || size > kMostThreads || grid.x == 0 || grid.x > INT32_MAX || grid.y == 0 ||
      grid.y > UINT16_MAX || grid.z != 1) {
    return cudaErrorInvalidConfiguration;
  }
  return Enqueue(config.stream, [grid, block, thread = std::move(thread)] {
    gridDim = grid;
    blockDim = block;
    // From the end, because a kernel must not count on an order.
    for (uint64_t index = uint64_t{grid.x} * grid.y; index-- > 0;) {
      blockIdx = {static_cast<unsigned>(index % grid.x), static_cast<unsigned>(index / grid.x), 0};
      Block threads(thread);
      running = &threads;
      threads.Run();
      running = nullptr;
    }
  });
}

void WaitForBlock() { running->WaitForBlock(); }

uint64_t SwapInWarp(uint64_t value, int gap) { return running->SwapInWarp(value, gap); }

}  // namespace shoal::simulator
