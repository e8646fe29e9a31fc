#include "worker/flags.h"

#include <algorithm>

#include "engine/text.h"
#include "worker/usage_error.h"

namespace shoal {

Shape ParseShapeFlag(std::string_view flag, std::string_view text) {
  try {
    Shape shape = Shape::Parse(text);
    if (shape.known() && shape.size() > 0) return shape;
  } catch (const Error& error) {
    throw UsageError(StrCat(flag, ": ", error.what()));
  }
  throw UsageError(StrCat(flag, " is '", text, "'; expected extents above 0, such as 3,224,224"));
}

void RequireInRange(std::string_view flag, int64_t value, int64_t least, int64_t most) {
  RequireUsage(least <= value && value <= most, flag, " is ", value, "; expected ", least, " to ",
               most);
}

void RequireOneOf(std::string_view flag, const std::string& value,
                  const std::vector<std::string>& known) {
  RequireUsage(std::find(known.begin(), known.end(), value) != known.end(), flag, ": '", value,
               "' is unknown; ", SuggestName(value, known));
}

}  // namespace shoal
