#include "bindings/returned.h"

#include <fmt/format.h>

#include <sstream>
#include <string_view>
#include <utility>

#include "bindings/arguments.h"
#include "bindings/handle.h"

namespace shoal::capi {
namespace {

std::string MxnetType(const SettingInfo& setting) {
  if (setting.type == "true or false") return "boolean";
  if (setting.type == "a whole number") return "int";
  if (setting.type == "a number") return "float";
  if (setting.type == "a tuple of whole numbers") return "Shape(tuple)";
  const std::vector<std::string> choices = ChoicesOf(setting);
  return choices.empty() ? "string" : fmt::format("{{'{}'}}", fmt::join(choices, "', '"));
}

std::string MxnetTypeInfo(const SettingInfo& setting) {
  const std::string type = MxnetType(setting);
  if (setting.required) return type + ", required";
  const bool quoted = type == "int" || type == "string" || type.starts_with('{');
  const char* quote = quoted ? "'" : "";
  const bool takes_none = setting.default_value == "None" && !type.starts_with('{');
  return StrCat(type, takes_none ? " or None" : "", ", optional, default=", quote,
                setting.default_value, quote);
}

}  // namespace

TextList::TextList(std::vector<std::string> texts) : texts_(std::move(texts)) {
  pointers_.reserve(texts_.size());
  for (const std::string& text : texts_) pointers_.push_back(text.c_str());
}

template <class Extent>
std::vector<Extent> ExtentsOf(const Shape& shape) {
  for (const int64_t extent : shape.dims()) {
    Require(std::in_range<Extent>(extent), "the shape ", shape, " has an extent past 32 bits");
  }
  return {shape.dims().begin(), shape.dims().end()};
}

template std::vector<int> ExtentsOf(const Shape&);
template std::vector<uint32_t> ExtentsOf(const Shape&);

// The destructors of a program's statics may call after the main thread's variables are gone, and
// then get a new one that nothing frees.
Returned& Returned::ToThisThread() {
  thread_local Returned* current = nullptr;
  struct Owner {
    ~Owner() { delete std::exchange(current, nullptr); }
  };
  [[maybe_unused]] thread_local const Owner owner;
  if (current == nullptr) current = new Returned;
  return *current;
}

void ReturnText(std::string text, const char** out) {
  Deref(out, "the pointer for the text") =
      (Returned::ToThisThread().text = std::move(text)).c_str();
}

void ReturnTexts(std::vector<std::string> texts, uint32_t* out_size, const char*** out) {
  const TextList& list = Returned::ToThisThread().texts = TextList(std::move(texts));
  Deref(out_size, "the pointer for the list's length") = list.size();
  Deref(out, "the pointer for the list") = list.data();
}

void ReturnArrays(const std::vector<NDArray>& arrays, uint32_t* out_size, void*** out) {
  Deref(out_size, "the pointer for the number of arrays") = arrays.size();
  void**& list = Deref(out, "the pointer for the arrays");
  std::vector<void*>& handles = Returned::ToThisThread().handles;
  handles.clear();
  for (const NDArray& array : arrays) handles.push_back(NewHandle(array));
  list = handles.data();
}

std::vector<std::string> ChoicesOf(const SettingInfo& setting) {
  constexpr std::string_view kStart = "one of ";
  if (!setting.type.starts_with(kStart)) return {};
  std::vector<std::string> choices;
  std::istringstream list(setting.type.substr(kStart.size()));
  for (std::string choice; std::getline(list >> std::ws, choice, ',');) choices.push_back(choice);
  return choices;
}

Description::Description(std::string name, std::string help,
                         const std::vector<SettingInfo>& settings, std::vector<SettingInfo> inputs)
    : name_(std::move(name)), help_(std::move(help)) {
  for (const SettingInfo& setting : settings) {
    inputs.emplace_back(setting).type = MxnetTypeInfo(setting);
  }
  const auto column = [&inputs](std::string SettingInfo::*field) {
    std::vector<std::string> texts;
    texts.reserve(inputs.size());
    for (const SettingInfo& argument : inputs) texts.push_back(argument.*field);
    return TextList(std::move(texts));
  };
  names_ = column(&SettingInfo::name);
  types_ = column(&SettingInfo::type);
  helps_ = column(&SettingInfo::help);
}

void Description::Return(const char** name, const char** description, uint32_t* num_args,
                         const char*** arg_names, const char*** arg_type_infos,
                         const char*** arg_descriptions) const {
  Deref(name, "name") = name_.c_str();
  Deref(description, "description") = help_.c_str();
  Deref(num_args, "num_args") = names_.size();
  Deref(arg_names, "arg_names") = names_.data();
  Deref(arg_type_infos, "arg_type_infos") = types_.data();
  Deref(arg_descriptions, "arg_descriptions") = helps_.data();
}

}  // namespace shoal::capi
