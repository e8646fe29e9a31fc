#pragma once

#include <initializer_list>
#include <limits>
#include <locale>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

#include "dmlc/logging.h"
#include "mxnet/c_api.h"
#include "nnvm/c_api.h"

namespace mxnet {
namespace cpp {

using index_t = unsigned;

// What Backward does with a gradient.
enum OpReqType { kNullOp, kWriteTo, kWriteInplace, kAddTo };

// Not for programs: what is in here may change.
namespace detail {

template <class... Parts>
std::string Join(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (void)std::initializer_list<int>{(text << parts, 0)...};
  return text.str();
}

template <class... Parts>
void Require(bool condition, const Parts&... parts) {
  if (!condition) throw dmlc::Error(Join(parts...));
}

// Takes the result of a call to the C API.
inline void Check(int status) {
  if (status != 0) throw dmlc::Error(MXGetLastError());
}

// Calls a function of the C API whose last parameter takes the answer.
template <class Answer, class Function, class... Arguments>
Answer Ask(Function function, Arguments... arguments) {
  Answer answer = Answer();
  Check(function(arguments..., &answer));
  return answer;
}

// Frees a handle of the C API with its last copy.
using SharedHandle = std::shared_ptr<void>;

// Whether `text` is one number, whatever the program's locale. It may end in f, as literals do.
template <class Number>
bool ReadNumber(std::string text, Number* number) {
  if (!text.empty() && text.back() == 'f') text.pop_back();
  std::istringstream in(text);
  in.imbue(std::locale::classic());
  return in >> *number && in.eof();
}

template <class T>
typename std::enable_if<!std::is_floating_point<T>::value, std::string>::type ToText(
    const T& value) {
  return Join(value);
}

// Short where that loses nothing: 0.1, not 0.100000001.
template <class T>
typename std::enable_if<std::is_floating_point<T>::value, std::string>::type ToText(T value) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << value;
  T read = 0;
  if (ReadNumber(text.str(), &read) && read == value) return text.str();
  text.str("");
  text.precision(std::numeric_limits<T>::max_digits10);
  text << value;
  return text.str();
}

using Settings = std::map<std::string, std::string>;

// Points into the settings, as the C API wants them.
struct SettingLists {
  explicit SettingLists(const Settings& settings) {
    for (const auto& setting : settings) {
      keys.push_back(setting.first.c_str());
      values.push_back(setting.second.c_str());
    }
  }

  std::vector<const char*> keys;
  std::vector<const char*> values;
};

inline std::vector<const char*> PointersTo(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

template <class Object>
std::vector<void*> HandlesOf(const std::vector<Object>& objects) {
  std::vector<void*> handles;
  handles.reserve(objects.size());
  for (const Object& object : objects) handles.push_back(object.GetHandle());
  return handles;
}

inline OpHandle FindOperator(const std::string& name) {
  return Ask<OpHandle>(NNGetOpHandle, name.c_str());
}

}  // namespace detail
}  // namespace cpp
}  // namespace mxnet
