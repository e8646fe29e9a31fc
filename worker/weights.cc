#include "worker/weights.h"

#include <fmt/format.h>
#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <span>

#include <shoal/engine/error.h>

#include "data/atomic_file.h"
#include "data/mapped_file.h"
#include "engine/printable.h"
#include "graph/call.h"
#include "worker/checksum.h"
#include "worker/initializer.h"

namespace shoal {
namespace {

constexpr size_t kMaxNamesShown = 8;
// MXNet's load_checkpoint passes over arrays with a prefix other than "arg:" and "aux:".
constexpr const char* kVocabularyName = "text:vocabulary";

using StoredMap = std::map<std::string, StoredArray>;

// Blocks.
void Assign(const NDArray& target, const StoredArray& source) {
  if (source.dtype == target.dtype() && source.storage == StorageType::kDense) {
    return target.CopyFromBytes(source.elements);
  }
  std::vector<std::byte> converted(target.size_bytes());
  source.Read(target.dtype(), converted.data());
  target.CopyFromBytes(converted);
}

// Each weight draws from a stream of its own, so it does not matter which are chosen.
template <class Predicate>
void InitializeSome(const Model& model, uint64_t seed, const BindArrays& arrays,
                    const Predicate& is_chosen) {
  std::map<std::string, Attributes> attributes = model.symbol().ListVariableAttributes();
  RandomStream stream{.seed = seed, .purpose = RandomPurpose::kInitializer};
  for (const std::string& name : ListWeights(model)) {
    if (const NDArray array = FindWeight(arrays, name); !array.is_null() && is_chosen(name)) {
      const std::vector<float> values =
          InitialValues(name, array.shape(), attributes[name]["__init__"], stream);
      Assign(array, {{.shape = array.shape()}, std::as_bytes(std::span(values))});
    }
    ++stream.subject;
  }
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

// Gluon's save_parameters names an array by the attributes that lead to it, as PyTorch does.
void RefuseAttributePaths(const Model& model, const StoredMap& stored,
                          const std::filesystem::path& path) {
  const std::vector<std::string> wanted = ListWeights(model);
  if (wanted.empty() || stored.empty()) return;
  if (std::ranges::any_of(wanted, [&](const auto& name) { return stored.contains(name); })) return;
  const std::string& example = stored.begin()->first;
  Require(example.find('.') == std::string::npos && !stored.contains("weight"), path,
          " has names such as '", example, "', where the network has '", wanted.front(),
          "'. Gluon's save_parameters writes such names, which are in no graph; load the file into "
          "its block, and save that with export()");
}

void RequireMatch(const Model& model, const StoredMap& stored, const std::filesystem::path& path) {
  RefuseAttributePaths(model, stored, path);
  std::vector<std::string> faults;
  for (const auto& [name, shape, dtype] : DescribeWeights(model)) {
    if (model.tuning().new_weights.contains(name)) continue;
    const auto entry = stored.find(name);
    if (entry == stored.end()) {
      faults.push_back(StrCat("'", name, "' is missing"));
    } else if (entry->second.shape != shape) {
      faults.push_back(
          StrCat("'", name, "' has shape ", entry->second.shape, " instead of ", shape));
    }
  }
  if (!faults.empty()) {
    Fail(path, " does not fit the network with this shape of data: ", JoinSome(faults));
  }
}

// Waits for the array.
bool IsFinite(const NDArray& array) {
  if (array.dtype() != DType::kFloat32) return true;
  array.WaitToRead();
  return std::ranges::all_of(std::span(array.data<float>(), array.size()),
                             [](float x) { return std::isfinite(x); });
}

}  // namespace

NDArray FindWeight(const BindArrays& arrays, const std::string& name) {
  for (const ArrayMap* map : {&arrays.arguments, &arrays.aux_states}) {
    if (const auto found = map->find(name); found != map->end()) return found->second;
  }
  return {};
}

std::vector<ArrayInfo> DescribeWeights(const Model& model) {
  const Symbol& symbol = model.symbol();
  const Inferred<Shape> shapes = symbol.InferShape(model.InputShapes(model.usual_rows()));
  const Inferred<DType> types = symbol.InferType({});
  const std::vector<std::string> arguments = symbol.ListArguments();
  const ShapeMap argument_shapes = ByName(arguments, shapes.arguments);
  const TypeMap argument_types = ByName(arguments, types.arguments);
  const std::vector<std::string> states = symbol.ListAuxiliaryStates();
  std::vector<ArrayInfo> weights;
  weights.reserve(model.weight_names().size() + states.size());
  for (const std::string& name : model.weight_names()) {
    weights.push_back({name, argument_shapes.at(name), argument_types.at(name)});
  }
  for (size_t i = 0; i < states.size(); ++i) {
    weights.push_back({states[i], shapes.aux_states[i], types.aux_states[i]});
  }
  return weights;
}

void InitializeWeights(const Model& model, uint64_t seed, const BindArrays& arrays) {
  InitializeSome(model, seed, arrays, [](const std::string& /*name*/) { return true; });
}

void LoadWeights(const Model& model, const std::filesystem::path& path, const BindArrays& arrays,
                 uint64_t seed) {
  const MappedFile file(path);
  StoredMap stored = ListByVariable(file);
  stored.erase(kVocabularyName);
  RequireMatch(model, stored, path);
  const std::set<std::string>& new_weights = model.tuning().new_weights;
  InitializeSome(model, seed, arrays, [&](const auto& name) { return new_weights.contains(name); });
  for (const std::string& name : ListWeights(model)) {
    if (new_weights.contains(name)) continue;
    const StoredArray source = std::move(stored.extract(name).mapped());
    try {
      if (const NDArray array = FindWeight(arrays, name); !array.is_null()) Assign(array, source);
    } catch (const Error& error) {
      Fail(path, ", '", name, "': ", error.what());
    }
  }
  // A network that was cut leaves its old head behind.
  if (stored.empty() || !new_weights.empty()) return;
  std::vector<std::string> unused;
  for (const auto& entry : stored) unused.push_back(StrCat("'", Printable(entry.first), "'"));
  LOG(WARNING) << path << ": the network has no use for " << JoinSome(unused);
}

void RequireWeightsToFit(const Model& model, const std::filesystem::path& path) {
  const MappedFile file(path);
  RequireMatch(model, ListByVariable(file), path);
}

uint32_t ChecksumOfFrozen(const Model& model, const std::filesystem::path& path) {
  std::set<std::string> names = model.tuning().frozen_weights;
  names.insert(model.tuning().frozen_states.begin(), model.tuning().frozen_states.end());
  std::optional<MappedFile> file;
  StoredMap stored;
  if (!path.empty() && !names.empty()) stored = ListByVariable(file.emplace(path));
  uint32_t sum = 0;
  for (const std::string& name : names) {
    sum = AddToChecksum(sum, std::as_bytes(std::span(name)));
    sum = AddToChecksum(sum, stored[name].elements);
  }
  return sum;
}

void SaveWeights(const Model& model, const std::filesystem::path& path, ParamsFormat format,
                 const FetchWeight& fetch, const std::optional<Vocabulary>& vocabulary) {
  const std::vector<std::string> names = ListWeights(model);
  std::vector<ArrayInfo> arrays = DescribeWeights(model);
  for (size_t i = 0; i < arrays.size(); ++i) {
    arrays[i].name.insert(0, i < model.weight_names().size() ? "arg:" : "aux:");
  }
  std::span<const std::byte> code_points;
  if (vocabulary) {
    arrays.push_back({kVocabularyName, {vocabulary->size()}, DType::kInt32});
    code_points = std::as_bytes(std::span(vocabulary->code_points()));
  }
  WriteArrays(path, format, arrays, [&](size_t index, AtomicFile& file) {
    if (index == names.size()) return file.Write(code_points);
    const NDArray array = OnContext(fetch(names[index]), Context::Cpu());
    Require(IsFinite(array), "'", names[index], "' is no longer finite, so ", path,
            " was not written; lower --lr, or look for NaN in the data");
    file.WriteElements(array);
  });
}

Vocabulary LoadVocabulary(const std::filesystem::path& path) {
  const MappedFile file(path);
  const StoredMap stored = ListByVariable(file);
  Require(stored.contains(kVocabularyName), path, " has no array '", kVocabularyName,
          "', so its weights were not trained on text");
  try {
    const StoredArray& array = stored.at(kVocabularyName);
    Require(array.dtype == DType::kInt32 && array.storage == StorageType::kDense, "it holds ",
            array.dtype, "; expected dense int32");
    std::vector<int32_t> code_points(array.elements.size() / sizeof(int32_t));
    std::ranges::copy(array.elements, std::as_writable_bytes(std::span(code_points)).begin());
    return Vocabulary::FromCodePoints(code_points);
  } catch (const Error& error) {
    Fail(path, ", '", kVocabularyName, "': ", error.what());
  }
}

}  // namespace shoal
