#include <shoal/engine/ndarray.h>

#include "engine/random.h"
#include "engine/storage.h"
#include "engine/text.h"
#include "support/expect.h"

namespace shoal {
namespace {

using test::FailsWith;
using testing::ElementsAre;

TEST(Shape, ReadsEverySpellingOfATuple) {
  for (const char* text : {"(3, 4)", "[3,4]", "(3L,4L)", " 3 , 4 ", "(3,4,)"}) {
    EXPECT_EQ(Shape::Parse(text), Shape({3, 4})) << text;
  }
  EXPECT_EQ(Shape::Parse("(3,)"), Shape({3}));
  EXPECT_EQ(Shape::Parse("()").ndim(), 0);
  for (const char* text : {"(3", "3,,4", "3.5", "(a)", "99999999999999999999"}) {
    EXPECT_THAT([&] { Shape::Parse(text); }, FailsWith(text));
  }
}

TEST(Shape, RefusesSizesThatOverflow) {
  EXPECT_EQ(Shape({1 << 20, 1 << 20}).size(), int64_t{1} << 40);
  EXPECT_THAT([] { Shape({1 << 30, 1 << 30, 1 << 30}).size(); }, FailsWith("2^56"));
  EXPECT_THAT([] { Shape({2, -1}).size(); }, FailsWith("negative"));
}

TEST(NDArray, ViewsShareMemory) {
  const NDArray array({3, 2});
  array.CopyFrom<float>({1, 2, 3, 4, 5, 6});
  array.Slice(2, 3).CopyTo(array.Reshape({6}).Slice(0, 2));
  array.Slice(1, 2).SetZero();
  EXPECT_THAT(array.ToVector(), ElementsAre(5, 6, 0, 0, 5, 6));
}

TEST(NDArray, MisuseNamesTheValues) {
  const NDArray array({3, 2});
  EXPECT_THAT([&] { array.Reshape({7}); }, FailsWith("(3, 2)", "(7,)"));
  EXPECT_THAT([&] { array.Slice(2, 4); }, FailsWith("[2, 4)"));
  EXPECT_THAT([&] { array.ToVector<int32_t>(); }, FailsWith("float32", "int32"));
  EXPECT_THAT([&] { array.CopyTo(NDArray({5})); }, FailsWith("(3, 2)", "(5,)"));
  EXPECT_THAT([&] { array.CopyFrom<float>({1}); }, FailsWith("24 bytes"));
  EXPECT_THAT([] { NDArray().WaitToRead(); }, FailsWith("null"));
}

TEST(NDArray, WritingAPartDoesNotHideAFailure) {
  const auto engine = Engine::Create();
  const NDArray array({4}, {}, DType::kFloat32, *engine);
  engine->Push({.writes = {array.var()}}, [](const RunContext&) { Fail("no data"); });
  array.Slice(0, 1).SetZero();
  EXPECT_THAT([&] { array.ToVector(); }, FailsWith("no data"));
  array.SetZero();
  EXPECT_THAT(array.ToVector(), ElementsAre(0, 0, 0, 0));
}

TEST(Storage, FreedBlocksAreUsedAgain) {
  const PoolStats start = GetPoolStats({});
  for (int i = 0; i < 100; ++i) {
    NDArray({100000 + i}).SetZero();
    Engine::Default().WaitForAll();
  }
  EXPECT_LE(GetPoolStats({}).system_allocations, start.system_allocations + 1);
  EXPECT_EQ(GetPoolStats({}).used_bytes, start.used_bytes);
}

// The vector is from Random123's own known-answer tests.
TEST(RandomStream, IsPhilox) {
  EXPECT_THAT(RandomStream().Bits(0, 0).v,
              ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
}

TEST(SuggestName, OffersTheNearestOrListsAll) {
  EXPECT_EQ(SuggestName("kernal", {"stride", "kernel"}), "did you mean 'kernel'?");
  EXPECT_EQ(SuggestName("window", {"stride", "kernel"}), "expected one of stride, kernel");
}

}  // namespace
}  // namespace shoal
