#include "server/row_map.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace shoal::protocol {
namespace {

using Stamps = std::map<uint64_t, uint32_t>;

// Ids lie on both sides of 0, as a vacant cell's id is 0.
void ExpectSame(const RowMap& map, const Stamps& expected, uint64_t range) {
  Stamps listed;
  map.ForEach([&](uint64_t id, const RowEntry& entry) {
    EXPECT_TRUE(listed.emplace(id, entry.stamp).second) << id;
  });
  EXPECT_EQ(listed, expected);
  Stamps found;
  for (uint64_t id = -range; id != range; ++id) {
    if (const RowEntry* entry = map.Find(id)) found[id] = entry->stamp;
  }
  EXPECT_EQ(found, expected);
}

TEST(RowMap, AgreesWithAnOrderedMapThroughGrowthAndErasure) {
  for (uint64_t range = 1; range < 100; ++range) {
    SCOPED_TRACE(range);  // Also the seed.
    std::mt19937_64 random(range);
    RowMap map;
    Stamps expected;
    for (uint32_t round = 0; round < 10; ++round) {
      for (uint64_t i = 0; i < 2 * range; ++i) {
        const uint64_t id = random() % (2 * range) - range;
        const auto [entry, is_new] = map.FindOrAdd(id);
        ASSERT_EQ(is_new, !expected.contains(id)) << id;
        expected[id] = entry.stamp = random() % 4;
      }
      ExpectSame(map, expected, range);
      const uint32_t horizon = round % 5;  // From none to all.
      size_t asked = 0;
      map.EraseIf([&](const RowEntry& entry) {
        ++asked;
        return entry.stamp < horizon;
      });
      EXPECT_EQ(asked, expected.size());
      std::erase_if(expected, [&](const auto& item) { return item.second < horizon; });
      ExpectSame(map, expected, range);
    }
  }
}

}  // namespace
}  // namespace shoal::protocol
