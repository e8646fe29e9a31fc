#include <pthread.h>

#include <shoal/graph/arithmetic.h>
#include <shoal/graph/deferred.h>

#include "graph/record.h"
#include "support/direct_calls.h"

namespace shoal::test {
namespace {

constexpr int kCalls = 100'000;

// On a stack that a frame for each call would overflow, and with all memory given back at the end.
void RunOnSmallStack(std::function<void()> body) {
  const int64_t before = UsedBytes();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{2} << 20U);
  const auto run = [](void* function) -> void* {
    EXPECT_NO_THROW((*static_cast<std::function<void()>*>(function))());
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &body), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  EXPECT_EQ(UsedBytes(), before);
}

// (kCalls + 1) * x. `first` watches the record of the first call.
NDArray Chain(const NDArray& x, RecordTie RecordTrace::*tie, std::weak_ptr<Record>& first) {
  NDArray y = x + x;
  first = (*RecordTrace::Find(y).*tie).record;
  for (int i = 1; i < kCalls; ++i) y = y + x;
  return y;
}

TEST(LongChain, AutogradDifferentiatesItAndFreesIt) {
  std::weak_ptr<Record> first;
  RunOnSmallStack([&] {
    const NDArray x = ArrayOf({2});
    const NDArray gradient = autograd::AttachGradient(x);
    const auto scope = autograd::Record();
    const NDArray y = Chain(x, &RecordTrace::autograd, first);
    // Retained, so that the destructors have the whole chain to free.
    autograd::Backward({y}, {.retain_graph = true});
    EXPECT_EQ(gradient.ToVector(), Values{kCalls + 1});
    EXPECT_FALSE(first.expired());
  });
  EXPECT_TRUE(first.expired());
}

TEST(LongChain, DeferredComputeRunsItExportsItAndFreesIt) {
  std::weak_ptr<Record> first;
  RunOnSmallStack([&] {
    const NDArray x = ArrayOf({2});
    deferred::SetVariable(x, "x");
    const deferred::Scope scope;
    const NDArray y = Chain(x, &RecordTrace::deferred, first);
    EXPECT_EQ(y.ToVector(), Values{2 * (kCalls + 1)});
    EXPECT_EQ(deferred::GetSymbol({y}).ListOutputs().at(0),
              StrCat("elemwise_add", kCalls - 1, "_output"));
  });
  EXPECT_TRUE(first.expired());
}

TEST(LongChain, DeferredComputeFreesItUnread) {
  std::weak_ptr<Record> first;
  RunOnSmallStack([&] {
    const NDArray x = ArrayOf({2});
    const deferred::Scope scope;
    Chain(x, &RecordTrace::deferred, first);
    EXPECT_TRUE(first.expired());
    x.SetZero();
  });
}

}  // namespace
}  // namespace shoal::test
