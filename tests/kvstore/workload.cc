#include "workload.h"

#include <array>
#include <cmath>
#include <map>
#include <span>
#include <utility>

#include <shoal/engine/error.h>

#include "ops/optimizer.h"

namespace shoal::protocol {
namespace {

template <class T>
Payload PayloadOf(const std::vector<T>& values) {
  return Payload::CopyOf(std::as_bytes(std::span(values)));
}

class Author {
 public:
  Author(uint64_t seed, int num_workers, const std::vector<int>& hosts)
      : random_(seed), num_workers_(num_workers) {
    std::map<int, int> first_of_host;
    for (int rank = 0; rank < num_workers; ++rank) {
      senders_.push_back(hosts.empty() ? rank
                                       : first_of_host.emplace(hosts[rank], rank).first->second);
    }
    workload_.scripts.resize(num_workers);
    workload_.expected.resize(num_workers);
  }

  Workload Write() {
    if (Chance(3)) SetOptimizer();
    Init();
    for (int steps = 5 + Below(25); steps > 0; --steps) {
      if (Chance(15)) Init();
      if (Chance(12)) SetOptimizer();
      if (Chance(10)) Sum();
      std::vector<int64_t> group;
      for (int64_t key = 0; key < std::ssize(keys_); ++key) {
        if (Chance(2)) group.push_back(key);
        if (Chance(3)) Push(std::exchange(group, {}));
        if (Chance(4)) Pull(Below(num_workers_), key);
      }
      Push(group);
    }
    AddCall({.kind = CallKind::kClose});
    return workload_;
  }

 private:
  struct Key {
    KeySpec spec;
    std::vector<float> value;
    std::vector<float> gradient;
    std::vector<float> states;
    int64_t steps = 0;
    std::map<int, std::vector<float>> residuals;  // By sender.
  };

  int Below(int bound) { return static_cast<int>(random_() % bound); }
  bool Chance(int one_in) { return Below(one_in) == 0; }

  void AddCall(const Call& call) {
    for (Script& script : workload_.scripts) script.emplace_back(call);
  }

  template <class T>
  void Expect(int rank, size_t step, const std::vector<T>& values) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
    if (!bytes.empty()) workload_.expected[rank][step].assign(bytes.begin(), bytes.end());
  }

  template <class T>
  void ExpectFromLastStep(int rank, const std::vector<T>& values) {
    Expect(rank, workload_.scripts[rank].size() - 1, values);
  }

  void Init() {
    const int64_t first = std::ssize(keys_);
    Call call{.kind = CallKind::kInit};
    for (int count = 1 + Below(4); count > 0; --count) {
      const int64_t size = Chance(2) ? Below(8) : Below(200);
      call.keys.push_back({.name = StrCat("key", keys_.size()),
                           .shape = {size},
                           .lr_mult = Chance(2) ? 1 : 0.3F,
                           .wd_mult = Chance(2) ? 1 : 0.1F,
                           .optimize = !Chance(4)});
      // Top-k is left out: its choice depends on chunks as small as the simulator's.
      if (call.keys.back().optimize && Chance(3)) {
        call.keys.back().compression =
            Compression::Parse(std::array{"bf16", "fp16", "2bit:3"}[Below(3)]);
      }
      keys_.push_back({call.keys.back(), RandomFloats(random_, size)});
    }
    AddCall(call);
    for (int64_t key = first; key < std::ssize(keys_); ++key) {
      workload_.scripts[0].emplace_back(
          Request{.key = key, .op = Op::kAssign, .value = PayloadOf(keys_[key].value)});
    }
    AddCall({});
  }

  void SetOptimizer() {
    OptimizerSpec spec{.name = "adam", .settings = {{"lr", "0.05"}, {"wd", "0.01"}}};
    if (Chance(2)) spec.name = "lamb";
    if (Chance(3)) spec = {.name = "sgd", .settings = {{"momentum", "0.9"}, {"wd", "0.1"}}};
    if (Chance(2)) spec.settings["clip_global_norm"] = "60";
    if (Chance(2)) spec.settings["warmup_steps"] = "4";
    AddCall({.kind = CallKind::kSetOptimizer, .optimizer = spec.name, .settings = spec.settings});
    optimizer_ = Optimizer::Create(spec);
    for (Key& key : keys_) key.steps = 0;
  }

  void Sum() {
    std::vector<double> sum = {0};
    for (Script& script : workload_.scripts) {
      const double number = RandomFloats(random_, 1)[0] / 3.0;
      script.emplace_back(Call{.numbers = {number}});
      sum[0] += number;
    }
    for (int rank = 0; rank < num_workers_; ++rank) ExpectFromLastStep(rank, sum);
  }

  void Push(const std::vector<int64_t>& group) {
    for (Script& script : workload_.scripts) script.emplace_back(Together{group.size()});
    for (const int64_t index : group) PushKey(index);
    Apply(group);
    for (int rank = 0; rank < num_workers_; ++rank) {
      const Script& script = workload_.scripts[rank];
      for (size_t step = script.size() - group.size(); step < script.size(); ++step) {
        const auto& request = std::get<Request>(script[step]);
        if (request.op == Op::kPushPull) Expect(rank, step, keys_[request.key].value);
      }
    }
  }

  void PushKey(int64_t index) {
    Key& key = keys_[index];
    const auto add = [](std::vector<float>& sum, const std::vector<float>& term) {
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += term[i];
      if (sum.empty()) sum = term;
    };
    std::map<int, std::vector<float>> pushes;
    for (int rank = 0; rank < num_workers_; ++rank) {
      const std::vector<float> term = RandomFloats(random_, std::ssize(key.value));
      add(pushes[senders_[rank]], term);
      const Op op = Chance(3) ? Op::kPush : Op::kPushPull;
      workload_.scripts[rank].emplace_back(
          Request{.key = index, .op = op, .priority = Below(5) - 2, .value = PayloadOf(term)});
    }
    key.gradient.clear();
    for (auto& [sender, push] : pushes) {
      key.residuals[sender].resize(push.size());
      const Compression& compression = key.spec.compression;
      compression.Expand(compression.Compress(push, key.residuals[sender]).bytes, push);
      add(key.gradient, push);
    }
  }

  // Small chunks change the last bits of a norm in float64, which float32 rounds away.
  void Apply(const std::vector<int64_t>& group) {
    std::vector<WeightUpdate> updates;
    std::vector<Squares> scratch;
    for (const int64_t index : group) {
      Key& key = keys_[index];
      if (!optimizer_ || !key.spec.optimize) {
        key.value = key.gradient;
        continue;
      }
      const int64_t size = std::ssize(key.value);
      if (key.steps == 0) key.states.assign(optimizer_->num_states() * size, 0);
      updates.push_back({key.value.data(), key.gradient.data(), key.states.data(), size,
                         ++key.steps, key.spec.lr_mult, key.spec.wd_mult});
      scratch.resize(scratch.size() + Optimizer::ScratchSize(size));
    }
    if (updates.empty()) return;
    double squares = 0;
    Optimizer::MeasureGradients({}, updates, scratch.data(), &squares);
    optimizer_->Update({}, updates, optimizer_->needs_global_norm() ? &squares : nullptr,
                       scratch.data());
  }

  void Pull(int rank, int64_t key) {
    workload_.scripts[rank].emplace_back(Request{.key = key, .priority = Below(5) - 2});
    ExpectFromLastStep(rank, keys_[key].value);
  }

  std::mt19937_64 random_;
  int num_workers_;
  std::vector<int> senders_;  // By rank: the lowest rank whose push is summed with its own.
  Workload workload_;
  std::vector<Key> keys_;
  std::unique_ptr<Optimizer> optimizer_;
};

}  // namespace

std::vector<float> RandomFloats(std::mt19937_64& random, int64_t size) {
  std::vector<float> values(size);
  for (float& value : values) {
    const uint64_t bits = random();
    value = std::ldexp(static_cast<float>(static_cast<int32_t>(bits)),
                       -26 - static_cast<int>((bits >> 32U) % 12));
  }
  return values;
}

Workload Workload::Random(uint64_t seed, int num_workers, const std::vector<int>& hosts) {
  return Author(seed, num_workers, hosts).Write();
}

}  // namespace shoal::protocol
