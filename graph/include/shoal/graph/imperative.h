#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <shoal/engine/ndarray.h>
#include <shoal/ops/attributes.h>

namespace shoal {

struct CallOptions {
  // Where the results go: empty, or an array for each visible output, of which null ones are
  // allocated. An output may be an input.
  std::vector<NDArray> outputs;
  // Where the call runs; arguments that are elsewhere are copied there. By default it is the one
  // context of the arrays, or the CPU if there are none.
  std::optional<Context> ctx;
  // For a call without arrays. By default, Engine::Default().
  Engine* engine = nullptr;
  // For messages, and for the node in an exported Symbol.
  std::string name;
};

// Calls a registered operator, and returns its visible outputs. `inputs` are its arguments, and
// then its auxiliary states, which it may change. Thread-safe. It checks the call and queues it; it
// waits only while this thread is far ahead of the engine, so a task must not call it.
std::vector<NDArray> InvokeAll(const std::string& op, const std::vector<NDArray>& inputs,
                               const Attributes& settings = {}, const CallOptions& options = {});
// The same, for an operator with one visible output.
NDArray Invoke(const std::string& op, const std::vector<NDArray>& inputs,
               const Attributes& settings = {}, const CallOptions& options = {});

// Restarts the process's random calls. What each draws depends on the seed, which is 0 at first,
// and on the number of random calls since, on whatever devices.
void SeedRandom(uint64_t seed);

}  // namespace shoal
