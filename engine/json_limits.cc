#include "engine/json_limits.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

// The library's message ends with the text that it read last, which may be most of the file.
constexpr size_t kLongestMessage = 240;

class Walker final : public nlohmann::json::json_sax_t {
 public:
  explicit Walker(JsonLimits limits) : limits_(limits) {}

  bool null() override { return Count(); }
  bool boolean(bool /*value*/) override { return Count(); }
  bool number_integer(number_integer_t /*value*/) override { return Count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return Count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return Count(); }
  bool string(string_t& /*value*/) override { return Count(); }
  bool binary(binary_t& /*value*/) override { return Count(); }
  bool key(string_t& /*name*/) override { return true; }
  bool start_object(size_t /*size*/) override { return Enter(); }
  bool start_array(size_t /*size*/) override { return Enter(); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }

  // `position` counts the bytes read, with the wrong one.
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view what = error.what();
    fault = {std::max<int64_t>(0, static_cast<int64_t>(position) - 1),
             StrCat("not valid JSON, so it is cut off or corrupt: ",
                    what.substr(what.find("] ") + 2, kLongestMessage))};
    return false;
  }

  std::optional<JsonFault> fault;

 private:
  bool Count() {
    if (++values_ > limits_.values) {
      fault = {.message = StrCat("past the limit of ", limits_.values, " JSON values")};
    }
    return !fault;
  }

  bool Enter() {
    if (++depth_ > limits_.depth) {
      fault = {.message = StrCat("nested past the limit of ", limits_.depth, " levels")};
    }
    return Count();
  }

  bool Leave() {
    --depth_;
    return true;
  }

  JsonLimits limits_;
  int64_t values_ = 0;
  int depth_ = 0;
};

}  // namespace

std::optional<JsonFault> FindJsonFault(std::string_view text, JsonLimits limits) {
  Walker walker(limits);
  nlohmann::json::sax_parse(text, &walker);
  return walker.fault;
}

}  // namespace shoal
