#pragma once

#include <gmock/gmock.h>

#include <fstream>
#include <regex>

#include <shoal/graph/symbol.h>

#include "support/jobs.h"

namespace shoal::test {

constexpr const char* kCommitted = "committed the snapshot of step ";
constexpr const char* kTrainingAgain = "training again";

// Writes net.json, in which every kind of state matters, and returns the flags to train it. An
// epoch has 63 steps for two workers, the last of them short.
inline std::string StatefulTraining(int steps) {
  const auto dense = [](const char* name, const Symbol& input, int units, const char* group) {
    return Symbol::Apply("FullyConnected", name, {input},
                         {{"num_hidden", StrCat(units)}, {"ctx_group", group}});
  };
  Symbol net = dense("fc1", Symbol::Variable("data"), 300, "front");
  net = Symbol::Apply("BatchNorm", "norm1", {net});
  net = Symbol::Apply("Activation", "relu", {net}, {{"act_type", "relu"}});
  net = Symbol::Apply("Dropout", "dropout", {net}, {{"p", "0.3"}});
  net = Symbol::Apply("BatchNorm", "norm2", {dense("fc2", net, 64, "back")});
  net = Symbol::Apply("SoftmaxOutput", "softmax", {dense("fc3", net, 10, "back")});
  std::ofstream("net.json") << net.ToJson();
  return StrCat(
      "train --symbol net.json --dataset synthetic --image-shape 200 --num-examples 1000 "
      "--batch-size 8 --optimizer adam --lr-schedule cosine --max-steps ",
      steps, " ");
}

// The newest checkpoint's bytes.
inline std::string FinalWeights(const std::string& prefix) {
  std::string newest;
  for (const auto& entry : std::filesystem::directory_iterator(".")) {
    const std::string name = entry.path().filename();
    if (name.starts_with(prefix + "-") && name.ends_with(".params"))
      newest = std::max(newest, name);
  }
  Require(!newest.empty(), "there is no checkpoint ", prefix);
  return ReadFile(newest);
}

// The committed ones, the oldest first.
inline Words ListSnapshots(const std::string& folder) {
  Words paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const bool named = entry.path().filename().string().starts_with("step-");
    if (named && exists(entry.path() / "manifest")) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

// For a job with a snapshot every `interval` steps. One that is committed just before a death may
// lack its line in the log, and the lines of two workers can pass each other.
inline void ExpectResumesFromTheNewest(const std::string& output, int interval) {
  const std::regex event("(committed|resumed from) the snapshot of step (\\d+)|began again");
  int newest = 0;
  for (std::sregex_iterator it(output.begin(), output.end(), event), end; it != end; ++it) {
    const int step = (*it)[2].matched ? std::stoi((*it)[2]) : 0;
    if ((*it)[1] != "committed") {
      EXPECT_THAT(step, testing::AnyOf(newest, (newest / interval + 1) * interval)) << output;
    }
    newest = std::max(newest, step);
  }
}

}  // namespace shoal::test
