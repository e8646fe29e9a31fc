#include "launch/features.h"

#include <fmt/format.h>

#include <shoal/engine/error.h>

#include "net/codec.h"

namespace shoal::launch {

std::string ListFeatures() {
  std::string lines;
  const auto add = [&lines](const char* part, const std::string& what) {
    lines += fmt::format("\n  {:<9} {}", part, what);
  };
  add("CPU", "oneDNN " SHOAL_ONEDNN_VERSION ", OpenMP");
  add("GPU", SHOAL_GPU_SUPPORT);
  add("servers", StrCat("ZeroMQ " SHOAL_ZMQ_VERSION " with CURVE, protocol ",
                        int{protocol::kProtocolVersion}));
  add("MPI", "standard " SHOAL_MPI_VERSION);
  add("images", "libjpeg-turbo " SHOAL_JPEG_VERSION ", libpng " SHOAL_PNG_VERSION);
  add("metrics", "prometheus-cpp " SHOAL_PROMETHEUS_VERSION);
  add("compiler", SHOAL_COMPILER);
  return lines;
}

}  // namespace shoal::launch
