#include <shoal/ops/operator_property.h>

#include "ops/optimizer.h"
#include "ops/sum.h"
#include "support/bound_symbol.h"
#include "support/gpu.h"

namespace shoal {
namespace {

using test::Values;
using GpuUpdates = test::NeedsGpus<>;

NDArray Upload(const Values& values, Context ctx) {
  NDArray array({std::ssize(values)}, ctx);
  array.CopyFrom(values);
  return array;
}

// Three steps on `count` weights of odd sizes that lie end to end.
Values Optimize(const OptimizerSpec& spec, int count, Context ctx) {
  const std::shared_ptr<const Optimizer> optimizer = Optimizer::Create(spec);
  std::mt19937 random(count);
  std::vector<int64_t> sizes(count);
  for (int64_t& size : sizes) size = static_cast<int64_t>(random() % (count < 10 ? 5000 : 40));
  const int64_t total = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
  const NDArray weights = Upload(test::SpreadValues(total, random), ctx);
  const NDArray states = Upload(Values(optimizer->num_states() * total + 1), ctx);
  int64_t scratch_size = 0;
  for (const int64_t size : sizes) scratch_size += Optimizer::ScratchSize(size);
  const NDArray scratch({scratch_size, 2}, ctx, DType::kFloat64);
  const NDArray squares({1}, ctx, DType::kFloat64);
  for (int step = 1; step <= 3; ++step) {
    const NDArray gradients = Upload(test::SpreadValues(total, random), ctx);
    std::vector<WeightUpdate> updates;
    int64_t start = 0;
    for (const int64_t size : sizes) {
      updates.push_back({weights.data<float>() + start, gradients.data<float>() + start,
                         states.data<float>() + optimizer->num_states() * start, size, step,
                         static_cast<float>(1 + updates.size() % 3), static_cast<float>(size % 2)});
      start += size;
    }
    weights.engine().Push({.ctx = ctx,
                           .reads = {gradients.var()},
                           .writes = {weights.var(), states.var(), scratch.var(), squares.var()}},
                          [&](const RunContext& run) {
                            auto* sums = reinterpret_cast<Squares*>(scratch.bytes());
                            double* norm =
                                optimizer->needs_global_norm() ? squares.data<double>() : nullptr;
                            if (norm != nullptr)
                              Optimizer::MeasureGradients(run, updates, sums, norm);
                            optimizer->Update(run, updates, norm, sums);
                          });
    weights.WaitToRead();
  }
  return weights.ToVector();
}

TEST_F(GpuUpdates, OptimizersAgreeWithTheCpuForAnyNumberOfWeights) {
  const std::vector<OptimizerSpec> specs = {
      {"sgd", {{"lr", "0.1"}, {"wd", "0.1"}}},
      {"sgd", {{"momentum", "0.9"}, {"rescale_grad", "3"}, {"clip_gradient", "1"}}},
      {"adam", {{"lr", "0.1"}, {"epsilon", "0.01"}, {"wd", "0.1"}}},
      {"lamb", {{"lr", "0.1"}, {"epsilon", "0.01"}, {"wd", "0.1"}, {"clip_global_norm", "2"}}}};
  for (const OptimizerSpec& spec : specs) {
    for (const int count : {1, 7, 100, 700}) {
      EXPECT_TRUE(test::AllClose(Optimize(spec, count, Context::Gpu()), Optimize(spec, count, {})))
          << spec.name << " on " << count;
    }
  }
}

TEST_F(GpuUpdates, EveryOptimizerAgreesWithTheCpu) {
  std::vector<OptimizerSpec> specs = {{"rmsprop", {{"centered", "true"}}},
                                      {"signum", {{"momentum", "0"}}},
                                      {"nag", {{"momentum", "0.9"}}}};
  for (const std::string& name : Optimizer::ListNames()) specs.push_back({name});
  for (OptimizerSpec& spec : specs) {
    spec.settings.insert({{"lr", "0.1"}, {"clip_global_norm", "20"}, {"warmup_steps", "2"}});
    EXPECT_TRUE(test::AllClose(Optimize(spec, 3, Context::Gpu()), Optimize(spec, 3, {})))
        << spec.name;
  }
}

TEST_F(GpuUpdates, EveryUpdateOperatorAgreesWithTheCpu) {
  for (const std::string& type : OperatorProperty::ListTypes()) {
    if (!type.ends_with("_update")) continue;
    SCOPED_TRACE(type);
    const Symbol symbol =
        Symbol::Apply(type, "op", {}, {{"lr", "0.1"}, {"wd", "0.1"}, {"clip_gradient", "0.7"}});
    test::BoundSymbol cpu(symbol, {{"op_weight", {33, 41}}});
    test::BoundSymbol gpu(symbol, {{"op_weight", {33, 41}}}, {.ctx = Context::Gpu()});
    for (test::BoundSymbol* bound : {&cpu, &gpu}) {
      for (const auto& [name, state] : bound->executor.aux_dict()) state.SetZero();
      for (int step = 0; step < 3; ++step) bound->Set("op_weight", bound->Forward());
    }
    test::ExpectSameResults(gpu, cpu, 1e-4);
  }
}

template <class T>
std::vector<T> Sum(int count, Context ctx) {
  std::mt19937 random(count);
  std::vector<NDArray> arrays;
  std::vector<const void*> terms;
  Task task{.ctx = ctx};
  for (int term = 0; term < count; ++term) {
    std::vector<T> values(777);
    for (T& value : values) value = static_cast<T>(random() % 1000) / 7;
    arrays.emplace_back(Shape{777}, ctx, DTypeOf<T>()).CopyFrom(values);
    terms.push_back(arrays.back().bytes());
    task.reads.push_back(arrays.back().var());
  }
  const NDArray& total = arrays[0];
  task.writes = {total.var()};
  total.engine().Push(task, [&](const RunContext& run) {
    SumInOrder(run, total.dtype(), total.size(), terms, total.bytes());
  });
  return total.ToVector<T>();
}

TEST_F(GpuUpdates, SumsHaveTheBitsOfTheCpus) {
  for (const int count : {1, 2, 8, 9, 20}) {
    const auto same = [count]<class T>(T) {
      return Sum<T>(count, Context::Gpu()) == Sum<T>(count, {});
    };
    EXPECT_TRUE(same(float{}) && same(double{})) << count;
    EXPECT_TRUE(same(int8_t{}) && same(int32_t{}) && same(int64_t{})) << count;
  }
}

}  // namespace
}  // namespace shoal
