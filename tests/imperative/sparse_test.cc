#include "engine/indices.h"
#include "support/expect.h"
#include "support/sparse_calls.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;
using Ids = std::vector<int64_t>;

template <class T = float>
NDArray Array(const std::vector<T>& values, const Shape& shape = {}) {
  const NDArray array = HostVector(values, Engine::Default());
  return shape.ndim() > 0 ? array.Reshape(shape) : array;
}

TEST(SparseCalls, MatchDenseOnes) {
  for (uint32_t seed = 0; seed < 60; ++seed) ExpectSparseCallsMatchDenseOnes(seed, Context::Cpu());
}

TEST(SparseCalls, BagsAreSummedOrAveragedWithTheirScales) {
  const std::vector<NDArray> inputs = {Array(Ids{0, 2, 2, 9}), Array(Ids{0, 2, 2, 4}),
                                       Array({1, 2, 3, 4, 5, 6}, {3, 2}), Array({2, 1, -1, 7})};
  EXPECT_THAT(Invoke("EmbeddingBag", inputs, {{"use_scales", "1"}}).ToVector(),
              ElementsAre(7, 10, 0, 0, -5, -6));
  EXPECT_THAT(
      Invoke("EmbeddingBag", {inputs[0], inputs[1], inputs[2]}, {{"mode", "mean"}}).ToVector(),
      ElementsAre(3, 4, 0, 0, 2.5, 3));
}

TEST(SparseCalls, LargeIdsStayExactOrAreRefused) {
  const int64_t far = (int64_t{1} << 40) + 1;
  const NDArray weight =
      MakeSparse(StorageType::kRowSparse, {far + 1, 1}, {Array({1, 2}, {2, 1}), {far - 1, far}});
  const NDArray gradient = autograd::AttachGradient(weight);
  const Attributes settings = {{"input_dim", StrCat(far + 1)}, {"output_dim", "1"}};
  const autograd::Scope recording = autograd::Record();
  const NDArray rows = Invoke("Embedding", {Array(Ids{far, 3, far}), weight}, settings);
  autograd::Backward({rows});
  EXPECT_THAT(rows.ToVector(), ElementsAre(2, 0, 2));
  EXPECT_THAT(PartsOf(gradient)->indices, ElementsAre(3, far));
  EXPECT_THAT(PartsOf(gradient)->values.ToVector(), ElementsAre(1, 2));
  EXPECT_THAT(([&] {
                Invoke("Embedding", {Array({0x1p24F}), weight}, settings);
              }),
              FailsWith("float32", "int64"));
}

TEST(SparseCalls, MisuseIsNamed) {
  const auto make = [](StorageType storage, const Ids& indices, const Ids& offsets) {
    const Shape shape = storage == StorageType::kCsr ? Shape{2} : Shape{2, 1};
    return [=] { return MakeSparse(storage, {2, 1}, {Array({1, 2}, shape), indices, offsets}); };
  };
  EXPECT_THAT(make(StorageType::kRowSparse, {1, 0}, {}), FailsWith("indices that rise"));
  EXPECT_THAT(make(StorageType::kRowSparse, {0, 2}, {}), FailsWith("index 2"));
  EXPECT_THAT(make(StorageType::kCsr, {0, 0}, {0, 1}), FailsWith("3 offsets"));
  const NDArray csr = make(StorageType::kCsr, {0, 0}, {0, 1, 2})();
  EXPECT_THAT([&] { Invoke("relu", {csr}); }, FailsWith("relu", "CastStorage"));
  EXPECT_THAT([&] { csr.Slice(0, 1); }, FailsWith("csr", "CastStorage"));
}

}  // namespace
}  // namespace shoal::test
