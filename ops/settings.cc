#include "ops/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <type_traits>

#include <shoal/engine/error.h>

#include "engine/dtype_code.h"
#include "engine/text.h"

namespace shoal {
namespace {

template <class T>
const char* TypeName() {
  if (std::is_same_v<T, bool>) return "true or false";
  if (std::is_same_v<T, int64_t>) return "a whole number";
  if (std::is_same_v<T, Shape>) return "a tuple of whole numbers";
  if (std::is_same_v<T, DType>) return "a type, such as float32";
  return std::is_floating_point_v<T> ? "a number" : "text";
}

bool Parse(std::string_view text, bool& value) {
  const std::string lower = ToLower(text);
  value = lower == "true" || lower == "1";
  return value || lower == "false" || lower == "0";
}

bool Parse(std::string_view text, int64_t& value) {
  if (text.ends_with('L')) text.remove_suffix(1);
  const std::optional<int64_t> number = ParseNumber<int64_t>(text);
  value = number.value_or(0);
  return number.has_value();
}

bool Parse(std::string_view text, double& value) {
  // mxnet-cpp writes 0.01f.
  if (text.ends_with('f') && !text.ends_with("inf")) text.remove_suffix(1);
  value = ParseNumber<double>(text).value_or(NAN);
  return !std::isnan(value);
}

bool Parse(std::string_view text, float& value) {
  double wide = 0;
  const bool parsed = Parse(text, wide);
  value = static_cast<float>(wide);
  return parsed;
}

bool Parse(std::string_view text, Shape& value) {
  try {
    value = Shape::Parse(text);
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool Parse(std::string_view text, DType& value) {
  for (int code = 0; code <= static_cast<int>(DType::kBfloat16); ++code) {
    value = DTypeFromCode(code);
    if (text == NameOf(value)) return true;
  }
  return false;
}

bool Parse(std::string_view text, std::string& value) {
  value = text;
  return true;
}

}  // namespace

template <class T>
void Settings::Field(const char* name, T& field, const char* help, bool required) {
  const auto text = Take({.name = name,
                          .type = TypeName<T>(),
                          .required = required,
                          .default_value = required ? "" : StrCat(std::boolalpha, field),
                          .help = help});
  if (text && !Parse(*text, field)) Fail(name, " is '", *text, "'; expected ", TypeName<T>());
}

template void Settings::Field(const char*, bool&, const char*, bool);
template void Settings::Field(const char*, int64_t&, const char*, bool);
template void Settings::Field(const char*, float&, const char*, bool);
template void Settings::Field(const char*, double&, const char*, bool);
template void Settings::Field(const char*, DType&, const char*, bool);
template void Settings::Field(const char*, Shape&, const char*, bool);
template void Settings::Field(const char*, std::string&, const char*, bool);

int Settings::Choose(const char* name, std::optional<int> initial,
                     const std::vector<std::string>& names, const char* help) {
  const auto text = Take({.name = name,
                          .type = fmt::format("one of {}", fmt::join(names, ", ")),
                          .required = !initial,
                          .default_value = initial ? names[*initial] : "",
                          .help = help});
  if (!text) return initial.value_or(0);
  const auto found = std::find(names.begin(), names.end(), *text);
  if (found == names.end()) Fail(name, " is '", *text, "'; expected ", described_.back().type);
  return static_cast<int>(found - names.begin());
}

void Settings::Ignored(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    Take({.name = name, .type = "text", .help = "Accepted for MXNet's sake, and ignored."});
  }
}

std::optional<std::string_view> Settings::Take(SettingInfo info) {
  const auto found = given_.find(info.name);
  described_.push_back(std::move(info));
  if (found == given_.end() || Trim(found->second) == "None") return std::nullopt;
  return Trim(found->second);
}

bool Settings::IsGiven(const std::string& name) const {
  const auto found = given_.find(name);
  return found != given_.end() && Trim(found->second) != "None";
}

void Settings::Finish() const {
  std::vector<std::string> names;
  names.reserve(described_.size());
  for (const SettingInfo& info : described_) names.push_back(info.name);
  // A misspelt name comes first: it is usually why another is missing.
  for (const auto& [name, value] : given_) {
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      Fail("unknown setting '", name, "'; ", SuggestName(name, names));
    }
  }
  for (const SettingInfo& info : described_) {
    Require(!info.required || IsGiven(info.name), "the setting ", info.name, " is required (",
            info.type, ")");
  }
}

}  // namespace shoal
