#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include <shoal/graph/executor.h>

#include "data/text_file.h"
#include "worker/model.h"

namespace shoal {

// Those of an Executor or a SplitExecutor.
template <class Bound>
BindArrays ArraysOf(const Bound& executor) {
  return {executor.arg_dict(), executor.aux_dict(), executor.grad_dict()};
}

// A weight or an auxiliary state. Null if another worker holds it.
NDArray FindWeight(const BindArrays& arrays, const std::string& name);
// The weights and then the auxiliary states, as a checkpoint has them.
std::vector<std::string> ListWeights(const Model& model);

// These set the weights and auxiliary states of `model` that are among `arrays`, and block until
// they are done.

void InitializeWeights(const Model& model, uint64_t seed, const BindArrays& arrays);

// Takes names with or without "arg:" and "aux:", and any element type. Throws, naming them, if
// arrays are missing or have another shape.
void LoadWeights(const Model& model, const std::filesystem::path& path, const BindArrays& arrays);

// Calls `fetch` with each of ListWeights in turn. Refuses values that are not finite, so that a
// diverged run replaces no good file.
using FetchWeight = std::function<NDArray(const std::string& name)>;
void SaveWeights(const Model& model, const std::filesystem::path& path, const FetchWeight& fetch,
                 const std::optional<Vocabulary>& vocabulary);

// Reads the one that SaveWeights wrote, and throws if there is none.
Vocabulary LoadVocabulary(const std::filesystem::path& path);

}  // namespace shoal
