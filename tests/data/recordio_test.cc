#include <bit>
#include <random>

#include "image_records.h"
#include "support/expect.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;

std::string Words(std::initializer_list<uint32_t> words) {
  return {reinterpret_cast<const char*>(words.begin()), 4 * words.size()};
}

constexpr uint32_t kMagic = 0xCED7230A;
constexpr uint32_t kOne = 0x3F800000;

std::string ImageOf(const ImageRecord& record) {
  return {reinterpret_cast<const char*>(record.image().data()), record.image().size()};
}

class RecordIo : public testing::Test {
 protected:
  // Opens a .rec of these bytes, with an .idx if its text is not empty, and reads all of it.
  auto Reading(const std::string& records, const std::string& index = "") const {
    return [=, this] {
      const RecordFile file(folder_.Write("b.rec", records),
                            index.empty() ? "" : folder_.Write("b.idx", index));
      ImageRecord record;
      for (int64_t i = 0; i < file.size(); ++i) file.Read(i, record);
    };
  }

  const ScratchFolder& folder() const { return folder_; }

 private:
  ScratchFolder folder_;
};

TEST_F(RecordIo, ReadsTheSampleOfDmlc) {
  const auto path = SharedData("recordio/dmlc_sample.rec");
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "there is no " << path;
  const RecordFile file(path);
  ASSERT_EQ(file.size(), 10);
  ImageRecord record;
  for (int i = 0; i < file.size(); ++i) {
    file.Read(i, record);
    std::string expected;
    for (int line = 0; line < 10; ++line) expected += StrCat(i + 1, '\n');
    EXPECT_EQ(record.id, i + 1);
    EXPECT_THAT(record.labels, ElementsAre((i + 1) % 2));
    EXPECT_EQ(ImageOf(record), expected);
  }
}

TEST_F(RecordIo, ARecordIsCutAtEachAlignedMagicNumber) {
  PackRecords(folder(), {RecordOf(7, {1}, Words({kMagic, kMagic, 5}) + "x" + Words({kMagic}))});
  EXPECT_EQ(folder().Read("a.rec"), Words({kMagic, 1U << 29 | 24, 0, kOne, 7, 0, 0, 0, kMagic,
                                           2U << 29, kMagic, 3U << 29 | 9, 5}) +
                                        "x" + Words({kMagic}) + std::string(3, '\0'));
  EXPECT_EQ(folder().Read("a.idx"), "7\t0\n");
}

TEST_F(RecordIo, RecordsComeBackWithAndWithoutTheirIndex) {
  std::mt19937 random(4);
  const auto word = [&] {
    return random() % 3 == 0 ? kMagic : static_cast<uint32_t>(random() % kOne);
  };
  std::vector<ImageRecord> records(200);
  for (ImageRecord& record : records) {
    std::string image;
    for (size_t count = random() % 90; count > 0; --count) image += Words({word()});
    std::vector<float> labels(1 + random() % 2 * (random() % 100));
    for (float& label : labels) label = std::bit_cast<float>(word());
    record = RecordOf(word(), labels, image + std::string(random() % 4, 'x'));
  }
  const std::string path = PackRecords(folder(), records);
  for (const std::string& index : {folder() / "a.idx", std::string()}) {
    const RecordFile file(path, index);
    ASSERT_EQ(file.size(), 200);
    for (int64_t i = 0; i < file.size(); ++i) {
      ImageRecord record;
      file.ReadLabels(i, record);
      ASSERT_EQ(record.labels, records[i].labels);
      file.Read(i, record);
      ASSERT_EQ(record.id, records[i].id);
      ASSERT_EQ(record.labels, records[i].labels);
      ASSERT_EQ(ImageOf(record), ImageOf(records[i]));
    }
  }
}

TEST_F(RecordIo, ADamagedRecNamesItsRecordAndByte) {
  const std::string header = Words({0, kOne, 7, 0, 0, 0});
  const std::string one = Words({kMagic, 24}) + header;
  const char* second = "b.rec\", record 1 (counting from 0) at byte 32";
  for (size_t size = 1; size < one.size(); ++size) {
    EXPECT_THAT(Reading(one + one.substr(0, size)), FailsWith(second, "cut off"));
    EXPECT_THAT(Reading(one + one.substr(0, size), "0\t0\n1\t32\n"), FailsWith(second, "cut off"));
  }
  EXPECT_THAT(Reading(""), FailsWith("is empty"));
  EXPECT_THAT(Reading("some other file"), FailsWith("not a .rec"));
  EXPECT_THAT(Reading(one + header), FailsWith(second, "magic number"));
  EXPECT_THAT(Reading(one + Words({kMagic, 500'000'000})), FailsWith(second, "500000000 bytes"));
  EXPECT_THAT(Reading(one + Words({kMagic, 4, 0})), FailsWith(second, "header"));
  EXPECT_THAT(Reading(one + Words({kMagic, 3U << 29 | 24}) + header), FailsWith(second, "start"));
  EXPECT_THAT(Reading(one + Words({kMagic, 1U << 29}) + one), FailsWith(second, "continue"));
  EXPECT_THAT(Reading(one + Words({kMagic, 24, ~0U, 0, 0, 0, 0, 0})),
              FailsWith(second, "4294967295 labels"));

  const std::string three = one + one + one;
  EXPECT_THAT(Reading(three, "0\t0\n1\t32\n"), FailsWith(second, "b.idx", "every record"));
  EXPECT_THAT(Reading(three, "0\t0\n2\t64\n"), FailsWith("record 0", "b.idx", "every record"));
  EXPECT_THAT(Reading(three, "1\t32\n2\t64\n"), FailsWith("b.idx", "byte 0"));
  EXPECT_THAT(Reading(three, "0\t0\n1\t36\n"), FailsWith("byte 36", "not its index"));
  EXPECT_THAT(Reading(three, "0\t0\n1\t96\n"), FailsWith("byte 96", "cut off"));
  EXPECT_THAT(Reading(three, "0\t0\n1\t0\n"), FailsWith("offset 0 twice"));
  EXPECT_THAT(Reading(three, "0\t0\n\n1\t-32\n"), FailsWith("b.idx\", line 3", "-32"));
}

}  // namespace
}  // namespace shoal::test
