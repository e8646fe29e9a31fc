#include "net/memory_links.h"

#include <algorithm>

#include "support/expect.h"

namespace shoal::protocol {
namespace {

using test::FailsWith;

constexpr Peer kFirst = {Link::kData, 0};
constexpr Peer kSecond = {Link::kData, 1};

Batch ValueOf(int fill, int64_t bytes = 100'000) {
  const std::vector<std::byte> content(bytes, static_cast<std::byte>(fill));
  return {.items = {{.op = Op::kValue, .payload = Payload::CopyOf(content)}}};
}

bool Holds(const Batch& batch, int fill) {
  const Payload& payload = batch.items[0].payload;
  return std::ranges::count(payload.bytes, static_cast<std::byte>(fill)) == 100'000;
}

// Both ends call the connection `peer`.
void Connect(MemoryLinks& caller, MemoryLinks& listener, Peer peer) {
  std::optional<MemoryOffer> offer = caller.Begin(peer);
  for (int turn = 0; offer; ++turn)
    offer = (turn % 2 == 0 ? listener : caller).OnOffer(peer, *offer);
}

TEST(MemoryLinks, APlaceIsCopiedOnceAndUsedAgainAfterItsLastReader) {
  MemoryLinks server(true);
  MemoryLinks first(true);
  MemoryLinks second(true);
  Connect(first, server, kFirst);
  Connect(second, server, kSecond);
  const auto pack = [&server](Peer peer, Batch& batch) {
    server.Pack(peer, batch);
    EXPECT_EQ(batch.items[0].payload.size(), 0);
    return batch.items[0].shared.value().offset;
  };
  Batch to_first = ValueOf(1);
  Batch to_second = to_first;
  const int64_t place = pack(kFirst, to_first);
  EXPECT_EQ(pack(kSecond, to_second), place);
  server.ForgetCopies();
  first.Unpack(kFirst, to_first);
  EXPECT_TRUE(Holds(to_first, 1));
  to_first = ValueOf(2);
  EXPECT_NE(pack(kFirst, to_first), place);
  second.Unpack(kSecond, to_second);
  EXPECT_TRUE(Holds(to_second, 1));
  to_second = ValueOf(3);
  EXPECT_EQ(pack(kSecond, to_second), place);
}

TEST(MemoryLinks, FramesCarryWhatMemoryCannot) {
  MemoryLinks worker(true);
  MemoryLinks unwilling(false);
  Connect(worker, unwilling, kFirst);
  Batch batch = ValueOf(1);
  worker.Pack(kFirst, batch);
  EXPECT_TRUE(Holds(batch, 1));

  MemoryLinks elsewhere(true);
  MemoryOffer offer = worker.Begin(kSecond).value();
  ++offer.token;
  worker.OnOffer(kSecond, elsewhere.OnOffer(kSecond, offer).value());
  worker.Pack(kSecond, batch);
  EXPECT_TRUE(Holds(batch, 1));
}

TEST(MemoryLinks, RejectsAPlaceThatWasNotLent) {
  MemoryLinks worker(true);
  MemoryLinks server(true);
  Connect(worker, server, kFirst);
  const auto unpacking = [&server](Peer peer, SharedBytes bytes) {
    return [&server, peer, bytes] {
      Batch batch{.items = {{.op = Op::kPush, .shared = bytes}}};
      server.Unpack(peer, batch);
    };
  };
  EXPECT_THAT(unpacking(kSecond, {1 << 16, 8}), FailsWith("not shared"));
  EXPECT_THAT(unpacking(kFirst, {1 << 16, 8}), FailsWith("not lent"));
  for (const int64_t offset : {int64_t{0}, int64_t{100}, SharedMemory::kBytes}) {
    EXPECT_THAT(unpacking(kFirst, {offset, 8}), FailsWith("outside"));
  }
}

}  // namespace
}  // namespace shoal::protocol
