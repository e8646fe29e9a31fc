#include <list>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "graph/call_plan.h"

namespace shoal {
namespace {

// Every list is preceded by its length, so different signatures have different keys.
std::string KeyOf(const CallSignature& signature) {
  std::string key;
  key.reserve(256);
  const auto add = [&key](auto number) {
    key.append(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  const auto add_text = [&](const std::string& text) {
    add(text.size());
    key += text;
  };
  add_text(signature.type);
  add(signature.ctx.type);
  add(signature.ctx.id);
  add(reinterpret_cast<uintptr_t>(&signature.engine));
  add(signature.engine.cpu_threads());  // A later engine may get the same address.
  add(signature.settings.size());
  for (const auto& [name, value] : signature.settings) {
    add_text(name);
    add_text(value);
  }
  for (const auto* arrays : {&signature.inputs, &signature.given_outputs}) {
    add(arrays->size());
    for (const NDArray& array : *arrays) {
      add(array.dtype());
      add(array.shape().ndim());
      for (const int64_t extent : array.shape().dims()) add(extent);
    }
  }
  for (const bool needed : signature.needs_gradient) add(needed);
  return key;
}

class PlanCache {
 public:
  std::shared_ptr<const CallPlan> Find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->plan;
  }

  void Add(std::string key, std::shared_ptr<const CallPlan> plan) {
    std::list<Entry> dropped;  // Destroyed after the lock is released.
    const std::lock_guard lock(mutex_);
    if (places_.contains(key)) return;
    entries_.push_front({std::move(key), std::move(plan)});
    places_.emplace(entries_.front().key, entries_.begin());
    if (entries_.size() <= CallPlan::kMostCached) return;
    places_.erase(entries_.back().key);
    dropped.splice(dropped.end(), entries_, std::prev(entries_.end()));
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const CallPlan> plan;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // The last used first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> places_;
};

}  // namespace

std::shared_ptr<const CallPlan> CallPlan::For(const CallSignature& signature) {
  // Never destroyed: at exit, the libraries that its kernels use may be gone.
  static auto* const cache = new PlanCache;
  std::string key = KeyOf(signature);
  std::shared_ptr<const CallPlan> plan = cache->Find(key);
  if (plan != nullptr) return plan;
  plan = std::make_shared<const CallPlan>(signature);
  cache->Add(std::move(key), plan);
  return plan;
}

}  // namespace shoal
