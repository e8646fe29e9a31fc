// shoal launch -n 1 -s 1 -- huge_tensor FILE takes a uint8 tensor of 2^31 + 1 elements through a
// push, a pull, a save to FILE and a load, and checks every element.

#include <cstdint>
#include <cstdio>

#include <shoal/data/params.h>
#include <shoal/engine/error.h>
#include <shoal/kvstore/kvstore.h>

#include "net/log.h"

namespace shoal {
namespace {

constexpr int64_t kSize = (int64_t{1} << 31) + 1;

// It has no period, so a part that lands in another's place shows.
uint8_t ElementAt(int64_t index) { return (index + 1) * 0x9E3779B97F4A7C15U >> 56U; }

void Check(const char* what, const NDArray& array) {
  array.WaitToRead();
  Require(array.size() == kSize, "the ", what, " tensor has ", array.size(), " elements");
  const uint8_t* data = array.data<uint8_t>();
  int64_t wrong = 0;
  for (int64_t i = 0; i < kSize; ++i) wrong += data[i] != ElementAt(i) ? 1 : 0;
  Require(wrong == 0, "the ", what, " tensor has ", wrong, " wrong elements");
  std::printf("the %s tensor is intact\n", what);
}

void Run(const char* file) {
  const std::unique_ptr<KVStore> store = KVStore::Create("dist_sync");
  const NDArray array({kSize}, {}, DType::kUint8);
  array.SetZero();
  store->Init({{"huge", array}});
  array.WaitToWrite();
  auto* data = array.data<uint8_t>();
  for (int64_t i = 0; i < kSize; ++i) data[i] = ElementAt(i);
  store->Push({{"huge", {array}}});
  array.SetZero();
  store->Pull({{.key = "huge", .outputs = {array}}});
  Check("pulled", array);
  SaveParams(file, {{"huge", array}});
  Check("loaded", LoadParams(file).at(0).array);
  store->Close();
}

}  // namespace
}  // namespace shoal

int main(int argc, char** argv) try {
  shoal::InitLogging("");
  shoal::Require(argc == 2, "usage: shoal launch -n 1 -s 1 -- huge_tensor FILE");
  shoal::Run(argv[1]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
