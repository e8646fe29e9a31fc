// Loads batches of images as `shoal train` does, but trains nothing. bench/image_speed.py runs it.

#include <fmt/core.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <string>
#include <utility>

#include <shoal/engine/error.h>

#include "data/batch_loader.h"
#include "worker/train.h"

namespace shoal {
namespace {

constexpr int64_t kBatchSize = 64;
constexpr int64_t kUntimedSteps = 5;

TrainOptions OptionsOf(const std::string& source, const std::string& recipe, int threads) {
  TrainOptions options{.network = "resnet50", .data_train = source, .image_shape = "3,224,224"};
  ImageFlags& flags = options.images;
  flags = {.rgb_mean = "123.68,116.779,103.939",
           .rgb_std = "58.393,57.12,57.375",
           .data_nthreads = threads};
  if (recipe == "centre") flags.resize = 256;
  flags.random_resized_crop = flags.random_mirror = recipe != "centre";
  if (recipe == "jitter") flags.brightness = flags.contrast = flags.saturation = 0.4;
  return options;
}

int64_t PeakMemoryBytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

double MeasureImagesPerSecond(const TrainOptions& options, int64_t steps) {
  const std::shared_ptr<const Dataset> images = OpenImages(options).train;
  Require((kUntimedSteps + steps) * kBatchSize <= images->size(), "there are too few images");
  BatchLoader loader(images, {images->size(), kBatchSize}, Engine::Default());
  loader.Shuffle(options.seed, 0);
  auto start = std::chrono::steady_clock::now();
  Batch next = loader.Load(0);
  for (int64_t step = 1; step < kUntimedSteps + steps; ++step) {
    std::exchange(next, loader.Load(step)).data.WaitToRead();
    if (step == kUntimedSteps) start = std::chrono::steady_clock::now();
  }
  next.data.WaitToRead();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return static_cast<double>(steps * kBatchSize) / time.count();
}

}  // namespace
}  // namespace shoal

int main(int argc, char** argv) try {
  shoal::Require(argc == 5, "usage: image_pipeline SOURCE crop|jitter|centre THREADS STEPS");
  const double speed = shoal::MeasureImagesPerSecond(
      shoal::OptionsOf(argv[1], argv[2], std::stoi(argv[3])), std::stoll(argv[4]));
  fmt::print("{{\"images_per_second\": {}, \"peak_memory_bytes\": {}}}\n", speed,
             shoal::PeakMemoryBytes());
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
