#pragma once

#include <fstream>
#include <random>
#include <string>

namespace shoal::test {

// A label, 2 numbers and 4 categories. The label follows from two of those, and the last is rare.
inline void WriteClickColumns(const std::string& path, int samples, uint32_t seed) {
  std::mt19937 random(seed);
  std::ofstream file(path);
  for (int i = 0; i < samples; ++i) {
    const auto user = random() % 10;
    const auto item = random() % 10;
    file << (user % 2 == item % 2 ? 1 : 0) << '\t' << random() % 100 << "\t\tu" << user << "\ti"
         << item << '\t' << (i % 3 == 0 ? "" : "x") << '\t' << std::hex << random() % 3000
         << std::dec << '\n';
  }
}

// Ids are below 124, as in a9a.
inline void WriteLibSvm(const std::string& path, int samples, uint32_t seed) {
  std::mt19937 random(seed);
  std::ofstream file(path);
  for (int i = 0; i < samples; ++i) {
    file << random() % 2;
    for (auto id = random() % 150; id < 124; id += 1 + random() % 30) {
      file << ' ' << id << ":0." << random() % 100;
    }
    file << '\n';
  }
}

}  // namespace shoal::test
