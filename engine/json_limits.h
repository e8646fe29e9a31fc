#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shoal {

struct JsonLimits {
  int depth;
  int64_t values;  // Numbers, strings, lists and objects together.
};

struct JsonFault {
  std::optional<int64_t> offset;  // In bytes, for bad syntax.
  std::string message;
};

// Walks through `text` without building it, since parsed JSON takes many times its length.
std::optional<JsonFault> FindJsonFault(std::string_view text, JsonLimits limits);

}  // namespace shoal
