#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include <shoal/engine/ndarray.h>
#include <shoal/ops/attributes.h>

// Memory that C callers read but do not own.

namespace shoal::capi {

// Strings, as C reads them.
class TextList {
 public:
  TextList() = default;
  explicit TextList(std::vector<std::string> texts);
  TextList(TextList&&) = default;
  TextList& operator=(TextList&&) = default;

  uint32_t size() const { return pointers_.size(); }
  // C's signatures lack a const.
  const char** data() const { return const_cast<const char**>(pointers_.data()); }

 private:
  std::vector<std::string> texts_;
  std::vector<const char*> pointers_;
};

// Throws for an extent that does not fit. Extent is int or uint32_t.
template <class Extent>
std::vector<Extent> ExtentsOf(const Shape& shape);

struct ShapeList {
  std::vector<std::vector<int>> extents;
  std::vector<int> ndims;
  std::vector<const int*> pointers;
};

// What this thread was last given of each kind.
struct Returned {
  static Returned& ToThisThread();

  std::string error;
  std::string text;
  TextList texts;
  std::vector<void*> handles;
  std::vector<int> shape;
  std::vector<uint32_t> unsigned_shape;
  std::vector<int> storage_types;
  // Of arguments, outputs and auxiliary states.
  std::array<ShapeList, 3> inferred_shapes;
  std::array<std::vector<int>, 3> inferred_types;
};

void ReturnText(std::string text, const char** out);
void ReturnTexts(std::vector<std::string> texts, uint32_t* out_size, const char*** out);
// The list is the library's, and its new handles are the caller's.
void ReturnArrays(const std::vector<NDArray>& arrays, uint32_t* out_size, void*** out);

// Empty unless the setting takes one of a few words.
std::vector<std::string> ChoicesOf(const SettingInfo& setting);

// An operator or a data iterator, as MXNet's Get*Info functions show it. Keep it for ever.
class Description {
 public:
  // `inputs` come first, with their types already in MXNet's words.
  Description(std::string name, std::string help, const std::vector<SettingInfo>& settings,
              std::vector<SettingInfo> inputs = {});

  const std::string& name() const { return name_; }
  void Return(const char** name, const char** description, uint32_t* num_args,
              const char*** arg_names, const char*** arg_type_infos,
              const char*** arg_descriptions) const;

 private:
  std::string name_;
  std::string help_;
  TextList names_;
  TextList types_;
  TextList helps_;
};

}  // namespace shoal::capi
