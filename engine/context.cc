#include <ostream>

#include <shoal/engine/context.h>

#include "engine/gpu.h"

namespace shoal {

std::ostream& operator<<(std::ostream& out, Context ctx) {
  if (ctx.type == DeviceType::kPinned) return out << "pinned";
  return out << (ctx.is_gpu() ? "gpu:" : "cpu:") << ctx.id;
}

int GpuCount() { return gpu::DeviceCount(); }

}  // namespace shoal
