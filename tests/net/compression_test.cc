#include "net/compression.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "engine/half.h"
#include "support/expect.h"

namespace shoal::protocol {
namespace {

using test::FailsWith;
using testing::ElementsAre;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

std::vector<float> SendOnce(const Compression& compression, const std::vector<float>& gradient,
                            std::vector<float>& residual) {
  residual.resize(gradient.size());
  const Payload sent = compression.Compress(gradient, residual);
  EXPECT_EQ(sent.size(), compression.CompressedBytes(std::ssize(gradient)));
  std::vector<float> received(gradient.size(), 99);
  compression.Expand(sent.bytes, received);
  return received;
}

// Between each two neighbouring values of the type.
template <class Half>
void ExpectRoundingToNearestEven(Half (*round)(float), uint16_t greatest) {
  int wrong = 0;
  for (uint16_t bits = 0; bits < greatest; ++bits) {
    const float low = ValueOf(Half{bits});
    const float middle = low + (ValueOf(Half{static_cast<uint16_t>(bits + 1)}) - low) / 2;
    const bool right = round(low).bits == bits && round(-low).bits == (bits | 0x8000U) &&
                       round(std::nextafter(middle, 0.0F)).bits == bits &&
                       round(middle).bits == bits + bits % 2 &&
                       round(std::nextafter(middle, kInfinity)).bits == bits + 1;
    wrong += right ? 0 : 1;
  }
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(round(std::numeric_limits<float>::max()).bits, greatest);
  EXPECT_EQ(ValueOf(round(-kInfinity)), -kInfinity);
}

TEST(Compression, HalvesRoundToNearestEvenAndSaturate) {
  ExpectRoundingToNearestEven(NearestFloat16, 0x7BFF);
  ExpectRoundingToNearestEven(NearestBfloat16, 0x7F7F);
}

TEST(Compression, TwoBitsAreMxnets) {
  std::vector<float> residual(5);
  const std::vector<float> gradient = {0.5, -0.75, 0.25, 2, -0.5};
  const Payload sent = Compression::Parse("2bit").Compress(gradient, residual);
  EXPECT_THAT(std::vector(sent.bytes.begin(), sent.bytes.end()),
              ElementsAre(std::byte{0b11'10'00'11}, std::byte{0b10'00'00'00}));
  EXPECT_THAT(residual, ElementsAre(0, -0.25, 0.25, 1.5, 0));
}

TEST(Compression, TopKSendsTheGreatestAndTheFirstOfEquals) {
  std::vector<float> residual;
  const Compression half = Compression::Parse("topk:0.5");
  EXPECT_THAT(SendOnce(half, {1, -4, 2, 2, 3}, residual), ElementsAre(0, -4, 2, 0, 3));
  EXPECT_THAT(SendOnce(half, {1, 1, 0, 0, 0}, residual), ElementsAre(2, 1, 0, 2, 0));
}

TEST(Compression, WhatIsHeldBackIsSentLater) {
  std::mt19937 random(1);
  for (const char* name : {"bf16", "fp16", "2bit", "topk"}) {
    for (const int64_t size : {int64_t{1}, int64_t{7}, kTopKBlockElements + 3}) {
      std::vector<float> residual;
      std::vector<double> owed(size);
      for (int step = 0; step < 4; ++step) {
        std::vector<float> gradient(size);
        for (float& value : gradient) value = std::normal_distribution<float>()(random);
        const std::vector<float> received = SendOnce(Compression::Parse(name), gradient, residual);
        for (int64_t i = 0; i < size; ++i) owed[i] += double{gradient[i]} - received[i];
      }
      double error = 0;
      for (int64_t i = 0; i < size; ++i) error = std::max(error, std::abs(owed[i] - residual[i]));
      EXPECT_LT(error, 2e-6) << name << " of " << size;
    }
  }
}

TEST(Compression, WhatIsNotFiniteArrivesAndSpoilsNoLaterPush) {
  for (const char* name : {"bf16", "fp16", "2bit:1", "topk:0.5"}) {
    for (const float bad : {kInfinity, std::nanf("")}) {
      std::vector<float> residual;
      EXPECT_FALSE(std::isfinite(SendOnce(Compression::Parse(name), {0, bad}, residual)[1]))
          << name;
      EXPECT_THAT(SendOnce(Compression::Parse(name), {0, 1}, residual), ElementsAre(0, 1)) << name;
    }
  }
}

TEST(Compression, ReadsItsNamesAndRefusesOthers) {
  EXPECT_EQ(StrCat(Compression::Parse(" 2BIT: 0.25")), "2bit:0.25");
  EXPECT_EQ(Compression::Parse(""), Compression::Parse("none"));
  const auto parsing = [](const char* text) { return [text] { Compression::Parse(text); }; };
  EXPECT_THAT(parsing("zip"), FailsWith("'zip'", "topk"));
  EXPECT_THAT(parsing("2bit:"), FailsWith("needs a number"));
  EXPECT_THAT(parsing("2bit:0"), FailsWith("threshold 0"));
  EXPECT_THAT(parsing("topk:10"), FailsWith("share 10", "0.01"));
  EXPECT_THAT(parsing("topk:nan"), FailsWith("share"));
  EXPECT_THAT(parsing("fp16:2"), FailsWith("takes no number"));
}

}  // namespace
}  // namespace shoal::protocol
