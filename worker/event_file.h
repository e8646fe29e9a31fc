#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

namespace shoal {

// A new file of scalars for TensorBoard.
class EventFile {
 public:
  using Scalars = std::vector<std::pair<std::string, double>>;

  // Makes the folder if it must, and throws if it cannot write there.
  explicit EventFile(const std::filesystem::path& folder);

  // Makes TensorBoard forget what earlier files of the folder have from `step` on.
  void StartAt(int64_t step);
  // After a failure to write, it warns once and writes no more: that is no reason to lose a run.
  void Add(int64_t step, const Scalars& scalars);

 private:
  void Append(const std::string& record);
  void Write(const std::string& record);

  std::filesystem::path path_;
  std::ofstream stream_;
};

}  // namespace shoal
