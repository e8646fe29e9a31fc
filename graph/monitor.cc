#include <cmath>
#include <limits>
#include <utility>

#include <shoal/engine/error.h>
#include <shoal/graph/monitor.h>

namespace shoal {
namespace {

template <class T>
double RootMeanSquareOf(const NDArray& array) {
  std::vector<T> values(array.size());
  array.CopyToBytes(std::as_writable_bytes(std::span(values)));
  double squares = 0;
  for (const T value : values) squares += static_cast<double>(value) * static_cast<double>(value);
  return std::sqrt(squares / static_cast<double>(values.size()));
}

}  // namespace

double Monitor::RootMeanSquare(const NDArray& array) {
  switch (array.dtype()) {
    case DType::kFloat32:
      return RootMeanSquareOf<float>(array);
    case DType::kFloat64:
      return RootMeanSquareOf<double>(array);
    case DType::kBool:
    case DType::kUint8:
      return RootMeanSquareOf<uint8_t>(array);
    case DType::kInt8:
      return RootMeanSquareOf<int8_t>(array);
    case DType::kInt16:
      return RootMeanSquareOf<int16_t>(array);
    case DType::kUint16:
      return RootMeanSquareOf<uint16_t>(array);
    case DType::kInt32:
      return RootMeanSquareOf<int32_t>(array);
    case DType::kUint32:
      return RootMeanSquareOf<uint32_t>(array);
    case DType::kInt64:
      return RootMeanSquareOf<int64_t>(array);
    case DType::kUint64:
      return RootMeanSquareOf<uint64_t>(array);
    case DType::kFloat16:
    case DType::kBfloat16:
      break;
  }
  return std::numeric_limits<double>::quiet_NaN();
}

Monitor::Monitor(Statistic statistic)
    : statistic_(std::move(statistic)), readings_(std::make_shared<std::vector<Reading>>()) {
  Require(statistic_ != nullptr, "Monitor: the statistic is a null function");
}

void Monitor::Install(Executor& executor, bool monitor_all) const {
  executor.SetMonitorCallback(
      [statistic = statistic_, weak = std::weak_ptr(readings_)](const std::string& name,
                                                                const NDArray& value) {
        if (const auto readings = weak.lock()) readings->push_back({name, statistic(value)});
      },
      monitor_all);
}

std::vector<Monitor::Reading> Monitor::TakeReadings() { return std::exchange(*readings_, {}); }

}  // namespace shoal
