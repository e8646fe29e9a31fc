#include <ostream>

#include <shoal/engine/channel.h>
#include <shoal/engine/error.h>

#include "engine/text.h"

namespace shoal {

Place Place::Parse(std::string_view text) {
  const auto number = [](std::string_view digits) {
    return ParseNumber<int>(Trim(digits)).value_or(-1);
  };
  Place place;
  std::string_view device = Trim(text);
  if (const size_t slash = device.find('/'); slash != std::string_view::npos) {
    place.rank = number(device.substr(0, slash));
    device.remove_prefix(slash + 1);
  }
  const bool as_in_mxnet = device.ends_with(')');
  const size_t mark = device.find(as_in_mxnet ? '(' : ':');
  if (as_in_mxnet && mark != std::string_view::npos) device.remove_suffix(1);
  const int id = mark == std::string_view::npos ? 0 : number(device.substr(mark + 1));
  const std::string type = ToLower(Trim(device.substr(0, mark)));
  Require(place.rank >= 0 && id >= 0 && (type == "cpu" || type == "gpu"), "'", text,
          "' is not a place; expected cpu, gpu:N, or with a worker's rank, as in 2/gpu:0");
  place.ctx = type == "gpu" ? Context::Gpu(id) : Context::Cpu(id);
  return place;
}

std::ostream& operator<<(std::ostream& out, Place place) {
  out << place.rank << (place.ctx.is_gpu() ? "/gpu" : "/cpu");
  return place.ctx == Context::Cpu() ? out : out << ':' << place.ctx.id;
}

}  // namespace shoal
