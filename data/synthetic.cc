#include <algorithm>
#include <vector>

#include <shoal/engine/error.h>

#include "data/dataset.h"
#include "engine/random.h"

namespace shoal {
namespace {

constexpr int64_t kTextureSize = 64;
constexpr int64_t kMaxTextures = int64_t{1} << 15;  // Further classes repeat them.
constexpr int64_t kNoiseOffsets = int64_t{1} << 16;
constexpr float kTextureShare = 0.25F;

enum class Subject : uint32_t { kNoise, kTextures, kTrain, kValidation };

RandomStream StreamOf(uint64_t seed, Subject subject) {
  return {.seed = seed,
          .purpose = RandomPurpose::kSyntheticData,
          .subject = static_cast<uint32_t>(subject)};
}

// In [0, scale), and mostly dark like real images: inputs with a large mean train badly.
std::vector<float> RandomPixels(const RandomStream& stream, int64_t count, float scale) {
  std::vector<float> pixels(count);
  for (int64_t i = 0; i < count; ++i) {
    const float uniform = UniformFromBits(stream.Bits(0, i / 4).v[i % 4]);
    pixels[i] = uniform * uniform * scale;
  }
  return pixels;
}

// A sample is a window onto one run of noise, plus its class's texture over and over. A texture
// can be told both by dense layers and by convolutions that pool away position.
class SyntheticDataset final : public Dataset {
 public:
  SyntheticDataset(const SyntheticOptions& options, Subject part, int64_t size)
      : options_(options),
        stream_(StreamOf(options.seed, part)),
        size_(size),
        sample_size_(options.sample_shape.size()),
        noise_(RandomPixels(StreamOf(options.seed, Subject::kNoise), sample_size_ + kNoiseOffsets,
                            1 - kTextureShare)),
        textures_(RandomPixels(StreamOf(options.seed, Subject::kTextures),
                               std::min(options.num_classes, kMaxTextures) * kTextureSize,
                               kTextureShare)) {}

  int64_t size() const override { return size_; }
  Shape sample_shape() const override { return options_.sample_shape; }

  void Read(int64_t index, std::span<float> values, std::span<float> labels) const override {
    const auto bits = stream_.Bits(index, 0);
    const int64_t label = bits.v[0] % options_.num_classes;
    const float* noise = &noise_[bits.v[1] % kNoiseOffsets];
    const float* texture = &textures_[label % kMaxTextures * kTextureSize];
    for (int64_t start = 0; start < sample_size_; start += kTextureSize) {
      const int64_t count = std::min(kTextureSize, sample_size_ - start);
      for (int64_t i = 0; i < count; ++i) values[start + i] = noise[start + i] + texture[i];
    }
    labels[0] = static_cast<float>(label);
  }

  void RequireLabelsBelow(int64_t num_classes) const override {
    Require(options_.num_classes <= num_classes, "the synthetic data has ", options_.num_classes,
            " classes, but the network has ", num_classes);
  }

 private:
  SyntheticOptions options_;
  RandomStream stream_;
  int64_t size_;
  int64_t sample_size_;
  std::vector<float> noise_;
  std::vector<float> textures_;
};

}  // namespace

TrainingData MakeSyntheticData(const SyntheticOptions& options) {
  // About a million values, so that validating on large images does not hold up a benchmark.
  const int64_t validation_size =
      std::clamp<int64_t>((int64_t{1} << 20) / options.sample_shape.size(), 16, 1000);
  return {
      .train = std::make_shared<SyntheticDataset>(options, Subject::kTrain, options.num_examples),
      .validation =
          std::make_shared<SyntheticDataset>(options, Subject::kValidation, validation_size)};
}

}  // namespace shoal
