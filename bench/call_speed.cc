// Prints what a direct call costs on arrays of one element, in chains of two lengths.

#include <chrono>
#include <cstdio>
#include <functional>

#include <shoal/graph/arithmetic.h>
#include <shoal/graph/autograd.h>
#include <shoal/graph/deferred.h>

namespace shoal {
namespace {

NDArray Chain(const NDArray& x, int calls) {
  NDArray y = x;
  for (int i = 0; i < calls; ++i) y = y + x;
  return y;
}

void Plain(const NDArray& x, int calls) { Chain(x, calls).WaitToRead(); }

void Differentiated(const NDArray& x, int calls) {
  const NDArray gradient = autograd::AttachGradient(x);
  const auto scope = autograd::Record();
  autograd::Backward({Chain(x, calls)});
  gradient.WaitToRead();
}

void Deferred(const NDArray& x, int calls) {
  const deferred::Scope scope;
  Chain(x, calls).WaitToRead();
}

void Report(const char* name, const std::function<void(const NDArray&, int)>& run) {
  for (const int calls : {10'000, 100'000}) {
    const NDArray x(Shape{1});
    x.SetZero();
    const auto start = std::chrono::steady_clock::now();
    run(x, calls);
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    std::printf("%-9s %6d calls: %.1f us a call\n", name, calls, time.count() / calls);
  }
}

}  // namespace
}  // namespace shoal

int main() {
  shoal::Report("plain", shoal::Plain);
  shoal::Report("autograd", shoal::Differentiated);
  shoal::Report("deferred", shoal::Deferred);
}
