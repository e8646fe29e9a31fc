#pragma once

#include <array>
#include <random>
#include <string>

namespace shoal::test {

// Lines of a few random words. Only the first letter of a word and what follows it are uncertain,
// which makes 0.35 nats per character; from the previous character alone it is 1.02.
inline std::string SampleText(size_t size, unsigned seed = 1) {
  constexpr std::array kWords = {"there", "other", "roots", "shore"};
  std::mt19937 random(seed);
  std::string text;
  while (text.size() < size) {
    text += kWords[random() % kWords.size()];
    text += random() % 2 == 0 ? '\n' : ' ';
  }
  return text.substr(0, size);
}

// Flags for models that train in moments, even on a simulated GPU.
inline constexpr std::array kTinyTextNetworks = {
    "--network lstm --num-hidden 16 --num-embed 8 --num-layers 2 --seq-len 16 --num-buckets 4 ",
    "--network gpt --num-hidden 16 --num-heads 2 --num-layers 1 --seq-len 16 "};

}  // namespace shoal::test
