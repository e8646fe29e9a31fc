#include "worker/flags.h"

#include <algorithm>
#include <cmath>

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

Shape ArrangeSample(const Shape& stored, std::string_view image_shape) {
  Shape wanted = ParseShapeFlag("--image-shape", image_shape);
  RequireUsage(wanted.size() == stored.size(), "--image-shape is ", wanted,
               ", but the samples have shape ", stored,
               "; it can only arrange the same values another way");
  return wanted;
}

int64_t ParseSizeFlag(std::string_view flag, std::string_view given) {
  std::string text = ToLower(Trim(given));
  if (text.ends_with('b')) text.resize(text.size() - (text.ends_with("ib") ? 2 : 1));
  const size_t unit = text.empty() ? text.npos : std::string_view("kmgt").find(text.back());
  if (unit != text.npos) text.pop_back();
  const double bytes = std::ldexp(ParseNumber<double>(Trim(text)).value_or(0),
                                  unit == text.npos ? 0 : 10 * static_cast<int>(unit + 1));
  RequireUsage(bytes >= 1 && bytes < 0x1p60, flag, " is '", given,
               "'; expected a size such as 512M or 7.5G");
  return static_cast<int64_t>(bytes);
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
