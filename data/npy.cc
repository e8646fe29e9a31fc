#include <shoal/data/npy.h>

#include "data/atomic_file.h"
#include "data/npy_file.h"

namespace shoal {

NDArray LoadNpy(const std::filesystem::path& path, std::optional<DType> dtype, Engine& engine) {
  const NpyFile file(path);
  NDArray array(file.shape(), Context::Cpu(), dtype.value_or(file.dtype()), engine);
  file.ReadRows(0, file.rows(), array.dtype(), array.bytes());
  return array;
}

void SaveNpy(const std::filesystem::path& path, const NDArray& array) {
  AtomicFile file(path);
  file.WriteText(FormatNpyHeader(array.shape(), array.dtype()));
  file.WriteElements(array);
  file.Commit();
}

}  // namespace shoal
