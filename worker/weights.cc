#include "worker/weights.h"

#include <fmt/format.h>
#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <span>

#include <shoal/engine/error.h>

#include "data/convert.h"
#include "data/params_file.h"
#include "worker/initializer.h"

namespace shoal {
namespace {

constexpr size_t kMaxNamesShown = 8;
// MXNet's load_checkpoint passes over arrays with a prefix other than "arg:" and "aux:".
constexpr const char* kVocabularyName = "text:vocabulary";

using StoredMap = std::map<std::string, StoredArray>;

void Assign(const NDArray& target, DType dtype, const std::byte* values) {
  if (dtype == target.dtype()) {
    target.CopyFromBytes(std::span(values, target.size_bytes()));
    return;
  }
  std::vector<std::byte> converted(target.size_bytes());
  ConvertElements(dtype, values, target.dtype(), converted.data(), target.size());
  target.CopyFromBytes(converted);
}

std::string JoinSome(const std::vector<std::string>& items) {
  const size_t shown = std::min(items.size(), kMaxNamesShown);
  const std::string text = fmt::format("{}", fmt::join(items.begin(), items.begin() + shown, ", "));
  return shown == items.size() ? text : StrCat(text, " and ", items.size() - shown, " more");
}

StoredMap ListByVariable(const MappedFile& file) {
  StoredMap arrays;
  for (const StoredArray& array : ListStoredArrays(file)) {
    const std::string& key = array.name;
    Require(!key.empty(), file.path(), " holds arrays without names; expected a checkpoint");
    const bool prefixed = key.starts_with("arg:") || key.starts_with("aux:");
    const std::string name = key.substr(prefixed ? 4 : 0);
    Require(arrays.emplace(name, array).second, file.path(), " holds '", name, "' twice");
  }
  return arrays;
}

void RequireMatch(const Model& model, const StoredMap& stored, const BindArrays& arrays,
                  const std::filesystem::path& path) {
  std::vector<std::string> faults;
  for (const std::string& name : ListWeights(model)) {
    const auto entry = stored.find(name);
    const NDArray array = FindWeight(arrays, name);
    if (entry == stored.end()) {
      faults.push_back(StrCat("'", name, "' is missing"));
    } else if (!array.is_null() && entry->second.shape != array.shape()) {
      faults.push_back(
          StrCat("'", name, "' has shape ", entry->second.shape, " instead of ", array.shape()));
    }
  }
  if (!faults.empty()) {
    Fail(path, " does not fit the network with this shape of data: ", JoinSome(faults));
  }
}

}  // namespace

NDArray FindWeight(const BindArrays& arrays, const std::string& name) {
  for (const ArrayMap* map : {&arrays.arguments, &arrays.aux_states}) {
    if (const auto found = map->find(name); found != map->end()) return found->second;
  }
  return {};
}

std::vector<std::string> ListWeights(const Model& model) {
  std::vector<std::string> names = model.weight_names();
  for (std::string& name : model.symbol().ListAuxiliaryStates()) names.push_back(std::move(name));
  return names;
}

void InitializeWeights(const Model& model, uint64_t seed, const BindArrays& arrays) {
  std::map<std::string, Attributes> attributes = model.symbol().ListVariableAttributes();
  RandomStream stream{.seed = seed, .purpose = RandomPurpose::kInitializer};
  for (const std::string& name : ListWeights(model)) {
    if (const NDArray array = FindWeight(arrays, name); !array.is_null()) {
      const std::vector<float> values =
          InitialValues(name, array.shape(), attributes[name]["__init__"], stream);
      Assign(array, DType::kFloat32, std::as_bytes(std::span(values)).data());
    }
    ++stream.subject;
  }
}

void LoadWeights(const Model& model, const std::filesystem::path& path, const BindArrays& arrays) {
  const MappedFile file(path);
  StoredMap stored = ListByVariable(file);
  stored.erase(kVocabularyName);
  RequireMatch(model, stored, arrays, path);
  for (const std::string& name : ListWeights(model)) {
    const StoredArray source = stored.extract(name).mapped();
    const NDArray array = FindWeight(arrays, name);
    if (!array.is_null()) Assign(array, source.dtype, source.elements.data());
  }
  std::vector<std::string> unused;
  for (const auto& entry : stored) unused.push_back(StrCat("'", entry.first, "'"));
  LOG_IF(WARNING, !unused.empty()) << path << ": the network has no use for " << JoinSome(unused);
}

void SaveWeights(const Model& model, const std::filesystem::path& path, const FetchWeight& fetch,
                 const std::optional<Vocabulary>& vocabulary) {
  const std::vector<std::string> weights = ListWeights(model);
  std::vector<std::string> names;
  names.reserve(weights.size() + 1);
  for (const std::string& name : weights) {
    names.push_back((names.size() < model.weight_names().size() ? "arg:" : "aux:") + name);
  }
  if (vocabulary) names.emplace_back(kVocabularyName);
  const std::unique_ptr<Engine> engine = Engine::Create({.serial = true});
  WriteParams(path, names, [&](size_t index) {
    if (index == weights.size()) {
      NDArray array({vocabulary->size()}, Context::Cpu(), DType::kInt32, *engine);
      array.CopyFrom(vocabulary->code_points());
      return array;
    }
    NDArray array = fetch(weights[index]);
    if (array.ctx().is_gpu()) {
      const NDArray on_host(array.shape(), Context::Cpu(), array.dtype(), array.engine());
      std::exchange(array, on_host).CopyTo(on_host);
    }
    array.WaitToRead();
    const std::span values(array.data<float>(), array.size());
    Require(std::ranges::all_of(values, [](float x) { return std::isfinite(x); }), "'",
            weights[index], "' is no longer finite, so ", path, " was not written; lower --lr");
    return array;
  });
}

Vocabulary LoadVocabulary(const std::filesystem::path& path) {
  const MappedFile file(path);
  const StoredMap stored = ListByVariable(file);
  Require(stored.contains(kVocabularyName), path, " has no array '", kVocabularyName,
          "', so its weights were not trained on text");
  try {
    const StoredArray& array = stored.at(kVocabularyName);
    Require(array.dtype == DType::kInt32, "it holds ", array.dtype, "; expected int32");
    std::vector<int32_t> code_points(array.elements.size() / sizeof(int32_t));
    std::ranges::copy(array.elements, std::as_writable_bytes(std::span(code_points)).begin());
    return Vocabulary::FromCodePoints(code_points);
  } catch (const Error& error) {
    Fail(path, ", '", kVocabularyName, "': ", error.what());
  }
}

}  // namespace shoal
