#include <algorithm>

#include "kvstore/relay.h"
#include "scheduler/key_layout.h"
#include "scheduler/scheduler_core.h"
#include "server/server_core.h"
#include "simulator.h"
#include "support/expect.h"

namespace shoal::protocol {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(Scheduler, RefusesWhoDoesNotFitAndRanksTheRest) {
  SchedulerCore scheduler({.num_workers = 2, .num_servers = 0}, {});
  const auto join = [&scheduler](uint64_t id, std::optional<int> rank, int num_workers) {
    scheduler.OnMessage({}, {Link::kControl, id}, Join{.rank = rank, .num_workers = num_workers});
    return scheduler.TakeEffects().sends;
  };
  const auto refusal = [](const std::vector<Mail>& sends) {
    return std::get<Refusal>(sends.at(0).message).reason;
  };
  EXPECT_THAT(refusal(join(1, 0, 3)), HasSubstr("DMLC_NUM_WORKER=3"));
  join(2, 0, 2);
  EXPECT_THAT(refusal(join(3, 0, 2)), HasSubstr("another worker has rank 0"));
  const Mail last = join(4, std::nullopt, 2).back();
  EXPECT_EQ(last.peer.id, 4);
  EXPECT_EQ(std::get<Welcome>(last.message).rank, 1);
  EXPECT_THAT(refusal(join(5, std::nullopt, 2)), HasSubstr("all its workers"));
  EXPECT_FALSE(scheduler.ending());
}

TEST(KeyLayout, BalancesServersAndCountsIn64Bits) {
  constexpr int64_t kChunkBytes = 1 << 20;
  constexpr int64_t kHuge = (int64_t{1} << 32) + 1;
  KeyLayout layout(7, kChunkBytes);
  const std::vector<KeySpec> keys = {{"a", {10}}, {"b", {kHuge}, DType::kUint8}, {"c", {700'001}}};
  std::vector<int64_t> loads(7);
  std::vector<int64_t> covered(keys.size());
  for (const ChunkSpec& chunk : layout.Place(keys)) {
    ASSERT_EQ(chunk.begin, covered[chunk.key]);
    covered[chunk.key] += chunk.size;
    loads[chunk.server] += chunk.size * SizeOf(keys[chunk.key].dtype);
  }
  EXPECT_THAT(covered, ElementsAre(10, kHuge, 700'001));
  const auto [least, most] = std::minmax_element(loads.begin(), loads.end());
  EXPECT_LE(*most - *least, kChunkBytes);
  EXPECT_THAT(
      [&] {
        layout.Place({{"vast", {int64_t{1} << 50}}});
      },
      test::FailsWith("'vast'", "limit"));
}

TEST(KeyLayout, CutsFinerForManyServers) {
  std::vector<KeySpec> keys(20, {"w", {1'200'000}});
  for (const int servers : {2, 8, 32}) {
    std::vector<int64_t> loads(servers);
    for (const ChunkSpec& chunk : KeyLayout(servers, 1 << 20).Place(keys)) {
      EXPECT_EQ(chunk.begin % kTopKBlockElements, 0);
      loads[chunk.server] += chunk.size;
    }
    const auto [least, most] = std::ranges::minmax(loads);
    EXPECT_LE(most, least + least / 20) << servers << " servers";
  }
}

class ServerTest : public testing::Test {
 protected:
  ServerTest() : server_({.role = Role::kServer, .num_workers = 2}, {}, {}) {
    server_.OnMessage({}, kSchedulerPeer, Decision{InitOf({{"w", {1}}}), {{.size = 1}}});
    Give(0, {.op = Op::kAssign, .payload = Floats(1)});
  }

  Effects Give(int rank, const Item& item, uint64_t impostor = 0) {
    server_.OnMessage({}, {Link::kData, rank + impostor}, Batch{.rank = rank, .items = {item}});
    return server_.TakeEffects();
  }

  static Item PushPull(float value) {
    return {.op = Op::kPushPull,
            .round = 1,
            .payload = Payload::CopyOf(std::as_bytes(std::span(&value, 1)))};
  }

  ServerCore server_;
};

TEST_F(ServerTest, ResentPushIsSummedOnce) {
  EXPECT_THAT(Give(0, PushPull(1)).sends, IsEmpty());
  EXPECT_THAT(Give(0, PushPull(1)).sends, IsEmpty());
  const std::vector<Mail> replies = Give(1, PushPull(2)).sends;
  ASSERT_EQ(replies.size(), 2);
  const Payload value = std::get<Batch>(replies[0].message).items.at(0).payload;
  EXPECT_EQ(*reinterpret_cast<const float*>(value.bytes.data()), 3);
  EXPECT_THAT(Give(1, PushPull(2)).sends, IsEmpty());
}

TEST_F(ServerTest, WaitsForANormUntilItsDeadline) {
  const Call lamb{.sequence = 1, .kind = CallKind::kSetOptimizer, .optimizer = "lamb"};
  server_.OnMessage({}, kSchedulerPeer, Decision{lamb});
  Give(0, PushPull(1));
  const std::vector<Mail> questions = Give(1, PushPull(2)).sends;
  ASSERT_EQ(questions.size(), 1);
  EXPECT_EQ(std::get<Batch>(questions[0].message).items.at(0).op, Op::kTensorSquares);
  EXPECT_THAT(Give(1, SquaresItem(Op::kTensorSquares, 0, 1, {})).rejections,
              ElementsAre(HasSubstr("only worker 0")));
  EXPECT_THAT(Give(0, SquaresItem(Op::kGradientSquares, 0, 1, {})).sends, IsEmpty());

  const Time late = server_.job().stall_timeout + server_.job().peer_timeout / 2;
  server_.OnMessage(late, kSchedulerPeer, Heartbeat{1});
  server_.OnTimer(late);
  EXPECT_THAT(std::get<Report>(server_.TakeEffects().sends.back().message).cause,
              HasSubstr("key 'w' for round 1, but worker 0 did not send its norm"));
}

TEST_F(ServerTest, RejectsBadRequestsAndGoesOn) {
  const auto rejected = [](const char* reason) {
    return testing::Field(&Effects::rejections, ElementsAre(HasSubstr(reason)));
  };
  EXPECT_THAT(Give(2, PushPull(1)), rejected("no worker 2"));
  EXPECT_THAT(Give(0, PushPull(1), /*impostor=*/7), rejected("a second process"));
  EXPECT_THAT(Give(0, {.chunk = 1}), rejected("does not hold"));
  EXPECT_THAT(Give(0, {.round = 1}), rejected("round 1 has not begun"));
  EXPECT_THAT(Give(0, {.op = Op::kDone}), rejected("not a request"));
  EXPECT_THAT(Give(0, {Op::kPush, 0, 2, 0, Floats(1)}), rejected("round 2 has not begun"));
  EXPECT_THAT(Give(0, {Op::kPush, 0, 1, 0, Floats(2)}), rejected("4 bytes, not 8"));
  EXPECT_THAT(Give(1, {Op::kAssign, 0, 0, 0, Floats(1)}), rejected("worker 0's initial value"));
  Give(0, PushPull(1));
  EXPECT_EQ(Give(1, PushPull(1)).sends.size(), 2);
}

TEST(Relay, TakesOnlyWholePushesOfItsOwnHostAndRound) {
  Relay relay({1, 3});
  relay.AddChunk(5, std::make_shared<KeySpec>(KeySpec{"w", {1}}), 1);
  const auto fault = [&relay](int rank, const Item& push) {
    return relay.FindFault(rank, push).value_or("");
  };
  const Item push{Op::kPush, 5, 1, 0, Floats(1)};
  const Item next{Op::kPush, 5, 2, 0, Floats(1)};
  EXPECT_THAT(fault(1, {Op::kPush, 4, 1, 0, Floats(1)}), HasSubstr("does not relay"));
  EXPECT_THAT(fault(2, push), HasSubstr("another host"));
  EXPECT_THAT(fault(1, {Op::kPull, 5}), HasSubstr("only single pushes"));
  EXPECT_THAT(fault(1, {Op::kPush, 5, 1, 0, Floats(2)}), HasSubstr("4 bytes, not 8"));
  EXPECT_FALSE(relay.Gather({}, 0, 1, push));
  EXPECT_THAT(relay.Gather({}, 0, 3, push).value().summed_ranks, ElementsAre(1, 3));
  relay.TakeSum(5);
  EXPECT_THAT(fault(1, next), HasSubstr("round 2 has not begun"));
  EXPECT_EQ(relay.Distribute({Op::kDone, 5, 1}).size(), 2);
  EXPECT_EQ(fault(1, next), "");
}

}  // namespace
}  // namespace shoal::protocol
