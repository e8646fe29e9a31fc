#include "gpu/simulator/convolution.h"

#include <array>
#include <tuple>
#include <utility>

#include <shoal/engine/shape.h>

namespace shoal::simulator {
namespace {

using Offsets = std::array<int64_t, 3>;  // By role.

// The elements that meet, for one sample and one pair of channels.
std::vector<Offsets> ListMeetings(const Convolution& c) {
  const auto& [data, weight, output] = std::tie(c.operands[0], c.operands[1], c.operands[2]);
  std::vector<Offsets> meetings(1);
  for (size_t i = 0, axis = 2; i < c.pad.size(); ++i, ++axis) {
    for (const Offsets& outer : std::exchange(meetings, {})) {
      for (int64_t place = 0; place < output.dims[axis]; ++place) {
        for (int64_t tap = 0; tap < weight.dims[axis]; ++tap) {
          const int64_t input = place * c.stride[i] + tap * c.dilate[i] - c.pad[i];
          if (input < 0 || input >= data.dims[axis]) continue;
          meetings.push_back({outer[0] + input * data.strides[axis],
                              outer[1] + tap * weight.strides[axis],
                              outer[2] + place * output.strides[axis]});
        }
      }
    }
  }
  return meetings;
}

}  // namespace

bool Convolution::IsValid() const {
  const auto& [x, w, y] =
      std::tie(operands[kData].dims, operands[kWeight].dims, operands[kOutput].dims);
  const size_t axes = pad.size() + 2;
  if (axes < 4 || x.size() != axes || w.size() != axes || y.size() != axes) return false;
  for (size_t i = 0; i < pad.size(); ++i) {
    const int64_t room = x[i + 2] + 2 * pad[i] - (w[i + 2] - 1) * dilate[i] - 1;
    if (y[i + 2] != room / stride[i] + 1) return false;
  }
  return x[0] == y[0] && w[0] == y[1] && x[1] % w[1] == 0 && w[0] % (x[1] / w[1]) == 0;
}

void Convolution::Compute(Role result) const {
  std::array<std::vector<float>, 3> values;
  for (const Role role : {kData, kWeight, kOutput}) {
    values[role].resize(Shape(operands[role].dims).size());
    for (size_t i = 0; role != result && i < values[role].size(); ++i) {
      values[role][i] = operands[role].elements[static_cast<int64_t>(i)];
    }
  }
  const auto& [data, weight, output] = std::tie(operands[0], operands[1], operands[2]);
  const std::vector<Offsets> meetings = ListMeetings(*this);
  const int first = (result + 1) % 3;
  const int second = (result + 2) % 3;
  const int64_t group_filters = weight.dims[0] / (data.dims[1] / weight.dims[1]);
  for (int64_t sample = 0; sample < data.dims[0]; ++sample) {
    for (int64_t filter = 0; filter < weight.dims[0]; ++filter) {
      for (int64_t member = 0; member < weight.dims[1]; ++member) {
        const int64_t channel = filter / group_filters * weight.dims[1] + member;
        const std::array<float*, 3> base = {
            &values[kData][sample * data.strides[0] + channel * data.strides[1]],
            &values[kWeight][filter * weight.strides[0] + member * weight.strides[1]],
            &values[kOutput][sample * output.strides[0] + filter * output.strides[1]]};
        for (const Offsets& at : meetings) {
          base[result][at[result]] += base[first][at[first]] * base[second][at[second]];
        }
      }
    }
  }
  for (size_t i = 0; i < values[result].size(); ++i) {
    operands[result].elements.Set(static_cast<int64_t>(i), values[result][i]);
  }
}

}  // namespace shoal::simulator
