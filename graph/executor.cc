#include <utility>

#include <shoal/engine/error.h>
#include <shoal/graph/executor.h>

#include "graph/executor_impl.h"

namespace shoal {
namespace {

Engine& EngineOf(const BindArrays& arrays) {
  for (const ArrayMap* map : {&arrays.arguments, &arrays.aux_states}) {
    for (const auto& [name, array] : *map) {
      if (!array.is_null()) return array.engine();
    }
  }
  return Engine::Default();
}

}  // namespace

Executor::Executor(const Symbol& symbol, BindArrays arrays, const BindOptions& options) {
  for (const ArrayMap* map : {&arrays.arguments, &arrays.aux_states, &arrays.gradients}) {
    for (const auto& [name, array] : *map) {
      Require(array.storage_type() == StorageType::kDense, "Bind: an array of '", name, "' is ",
              array.storage_type(), "; executors take dense arrays, so convert it or use autograd");
    }
  }
  std::shared_ptr<SharedMemory> memory = Impl::MemoryFor(options, EngineOf(arrays));
  impl_ = std::make_unique<Impl>(std::make_shared<Recipe>(symbol, options), std::move(arrays),
                                 std::move(memory));
}

Executor::Executor(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Executor::Executor(Executor&& other) noexcept = default;
Executor& Executor::operator=(Executor&& other) noexcept = default;
Executor::~Executor() = default;

Executor::Impl& Executor::impl() const {
  Require(impl_ != nullptr, "Executor: it has been moved from");
  return *impl_;
}

void Executor::Forward(bool is_train) { impl().Forward(is_train); }

int Executor::PartialForward(bool is_train, int step) {
  return impl().PartialForward(is_train, step);
}

void Executor::Backward(const std::vector<NDArray>& head_gradients) {
  impl().Backward(head_gradients);
}

void Executor::SetMonitorCallback(MonitorCallback callback, bool monitor_all) {
  impl().monitor = std::move(callback);
  impl().monitor_all = monitor_all;
}

void Executor::SetRandomPosition(const RandomPosition& position) {
  impl().memory->position = position;
}

const std::vector<NDArray>& Executor::outputs() const { return impl().Outputs(); }

void Executor::ReleaseOutputs() { impl().ReleaseOutputs(); }

const ArrayMap& Executor::arg_dict() const { return impl().arrays.arguments; }

const ArrayMap& Executor::grad_dict() const { return impl().arrays.gradients; }

const ArrayMap& Executor::aux_dict() const { return impl().arrays.aux_states; }

NDArray Executor::loss_scale() const { return impl().memory->loss_scale(); }

Engine& Executor::engine() const { return impl().memory->engine(); }

int64_t Executor::planned_bytes() const { return impl().plan().arena_bytes(); }

std::string Executor::DebugStr() const { return DescribePlan(impl().plan()); }

}  // namespace shoal
