// A length of 8 bytes, a JSON object of that length which describes each array, and their elements.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "data/byte_reader.h"
#include "data/params_file.h"
#include "engine/dtype_code.h"
#include "engine/json_limits.h"

namespace shoal {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr JsonLimits kHeaderLimits{.depth = 8, .values = 8 * kMaxFileArrays};
constexpr int64_t kHeaderOffset = sizeof(uint64_t);
constexpr std::string_view kMetadataKey = "__metadata__";

// By the number of the DType.
constexpr std::array<std::string_view, 13> kTypeNames = {
    "F32", "F64", "F16", "U8", "I32", "I8", "I64", "BOOL", "I16", "U16", "U32", "U64", "BF16"};

struct Entry {
  ArrayInfo array;
  int64_t begin = 0;  // In bytes, from the header's end.
  int64_t end = 0;
};

DType ReadType(const Json& entry) {
  const auto name = entry.find("dtype");
  Require(name != entry.end() && name->is_string(), "expected a text \"dtype\"");
  const auto& text = name->get_ref<const std::string&>();
  const auto* found = std::ranges::find(kTypeNames, text);
  Require(found != kTypeNames.end(), "MXNet and Shoal have no type ", text,
          "; save the array as F32, F16 or BF16");
  return DTypeFromCode(found - kTypeNames.begin());
}

std::vector<int64_t> ReadNumbers(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  Require(list != entry.end() && list->is_array() && list->size() <= kMaxFileAxes,
          "expected a list \"", key, "\" of at most ", kMaxFileAxes, " numbers");
  std::vector<int64_t> numbers;
  for (const Json& number : *list) {
    Require(number.is_number_unsigned() && number.get<int64_t>() >= 0, "\"", key,
            "\" holds what is no whole number from 0 to 2^63");
    numbers.push_back(number.get<int64_t>());
  }
  return numbers;
}

Entry ReadEntry(const std::string& name, const Json& json) {
  std::vector<int64_t> dims = ReadNumbers(json, "shape");
  if (dims.empty()) dims = {1};
  const ArrayInfo array{name, Shape(std::move(dims)), ReadType(json)};
  const std::vector<int64_t> offsets = ReadNumbers(json, "data_offsets");
  Require(offsets.size() == 2 && offsets[1] - offsets[0] == array.size_bytes(),
          "\"data_offsets\" are not two that span the ", array.size_bytes(), " bytes of ",
          array.dtype, " ", array.shape);
  return {array, offsets[0], offsets[1]};
}

// In the order of their elements.
std::vector<Entry> ReadEntries(const Json& header) {
  Require(std::ssize(header) <= kMaxFileArrays, header.size(), " arrays are past the limit of ",
          kMaxFileArrays);
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    if (item.key() == kMetadataKey) continue;
    try {
      entries.push_back(ReadEntry(item.key(), item.value()));
    } catch (const Error& error) {
      Fail("the header's entry '", item.key(), "': ", error.what());
    }
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  int64_t end = 0;
  for (const Entry& entry : entries) {
    Require(entry.begin == end, "the header has '", entry.array.name, "' start at ", entry.begin,
            ", but the array before it ends at ", end);
    end = entry.end;
  }
  return entries;
}

std::vector<Entry> ReadHeader(ByteReader& reader) {
  const auto length = reader.Read<uint64_t>("the header's length");
  if (length > kMaxHeaderBytes) {
    reader.Reject("a safetensors header of ", length, " bytes is past the limit of ",
                  kMaxHeaderBytes);
  }
  const std::string_view text = reader.TakeText(length, "the header");
  if (const std::optional<JsonFault> fault = FindJsonFault(text, kHeaderLimits)) {
    reader.RejectAt(kHeaderOffset + fault->offset.value_or(0), "the header is ", fault->message);
  }
  return reader.Checked([text] { return ReadEntries(Json::parse(text)); });
}

}  // namespace

std::vector<StoredArray> ReadSafetensors(ByteReader& reader) {
  std::vector<StoredArray> arrays;
  for (const Entry& entry : ReadHeader(reader)) {
    arrays.push_back({entry.array, reader.Take(entry.array.size_bytes(),
                                               StrCat("the values of '", entry.array.name, "'"))});
  }
  if (const auto rest = reader.Take(reader.remaining(), "the rest"); !rest.empty()) {
    reader.Reject(rest.size(), " bytes follow the last array; the file is corrupt");
  }
  return arrays;
}

std::string FormatSafetensorsHeader(const std::vector<ArrayInfo>& arrays) {
  Json header = Json::object();
  int64_t offset = 0;
  for (const ArrayInfo& array : arrays) {
    Require(array.shape.ndim() > 0, "safetensors cannot hold the null array '", array.name, "'");
    Require(array.name != kMetadataKey, "safetensors keeps the name ", kMetadataKey, " for itself");
    Require(!header.contains(array.name), "safetensors cannot hold two arrays named '", array.name,
            "'");
    header[array.name] = {{"dtype", kTypeNames.at(static_cast<size_t>(array.dtype))},
                          {"shape", array.shape.dims()},
                          {"data_offsets", {offset, offset + array.size_bytes()}}};
    offset += array.size_bytes();
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::exception& error) {
    Fail("safetensors cannot hold a name that is not UTF-8: ", error.what());
  }
  // So that a reader which maps the file finds the elements aligned.
  const uint64_t length = (text.size() + 7) / 8 * 8;
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text;
}

}  // namespace shoal
