#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shoal/engine/dtype.h>
#include <shoal/engine/shape.h>
#include <shoal/ops/attributes.h>

namespace shoal {

// Reads typed settings from text. A struct of settings names each field once, in
// `void Describe(Settings&)`, and its initial values are the defaults. The fields may be bool,
// int64_t, float, double, Shape, std::string, DType, an optional of one or, for Choice, an enum.
class Settings {
 public:
  template <class Params>
  static void Read(const Attributes& given, Params& params) {
    Settings settings(given);
    params.Describe(settings);
    settings.Finish();
  }

  template <class Params>
  static std::vector<SettingInfo> List(Params params) {
    const Attributes none;
    Settings settings(none);
    params.Describe(settings);
    return std::move(settings.described_);
  }

  // For a setting whose default is None.
  template <class T>
  void Optional(const char* name, std::optional<T>& field, const char* help) {
    T value = field.value_or(T{});
    Field(name, value, help, /*required=*/false);
    if (!field) described_.back().default_value = "None";
    if (IsGiven(name)) field = value;
  }

  // For a setting that has another default, and for which None means something.
  template <class T>
  void OptionalOrNone(const char* name, std::optional<T>& field, const char* help) {
    Optional(name, field, help);
    if (given_.contains(name) && !IsGiven(name)) field.reset();
  }

  template <class T>
  void Required(const char* name, T& field, const char* help) {
    Field(name, field, help, /*required=*/true);
  }

  template <class T>
  void Optional(const char* name, T& field, const char* help) {
    Field(name, field, help, /*required=*/false);
  }

  // `names` are in the order of the enum's values.
  template <class Enum>
  void Choice(const char* name, Enum& field, const std::vector<std::string>& names,
              const char* help) {
    field = static_cast<Enum>(Choose(name, static_cast<int>(field), names, help));
  }

  template <class Enum>
  void RequiredChoice(const char* name, Enum& field, const std::vector<std::string>& names,
                      const char* help) {
    field = static_cast<Enum>(Choose(name, std::nullopt, names, help));
  }

  // MXNet's tuning hints, which change no result.
  void Ignored(std::initializer_list<const char*> names);

 private:
  explicit Settings(const Attributes& given) : given_(given) {}

  template <class T>
  void Field(const char* name, T& field, const char* help, bool required);
  int Choose(const char* name, std::optional<int> initial, const std::vector<std::string>& names,
             const char* help);
  // Records the setting, and returns its text unless that is absent or "None".
  std::optional<std::string_view> Take(SettingInfo info);
  bool IsGiven(const std::string& name) const;
  void Finish() const;

  const Attributes& given_;
  std::vector<SettingInfo> described_;
};

}  // namespace shoal
