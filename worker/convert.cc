#include "worker/convert.h"

#include <glog/logging.h>

#include <algorithm>
#include <functional>

#include "data/atomic_file.h"
#include "data/mapped_file.h"
#include "data/params_file.h"
#include "engine/text.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

ParamsFormat FormatOfName(const std::filesystem::path& path) {
  const std::string extension = ToLower(path.extension().string());
  RequireUsage(extension == ".params" || extension == ".safetensors", "the output is ", path,
               "; its name must end in .params or .safetensors, which chooses the format");
  return extension == ".params" ? ParamsFormat::kParams : ParamsFormat::kSafetensors;
}

// Every array needs a name there. With the widest elements first, all are aligned.
void PrepareForSafetensors(std::vector<StoredArray>& arrays) {
  for (size_t index = 0; index < arrays.size(); ++index) {
    if (arrays[index].name.empty()) arrays[index].name = std::to_string(index);
  }
  std::ranges::stable_sort(arrays, std::greater(),
                           [](const StoredArray& array) { return SizeOf(array.dtype); });
}

void WriteDense(const StoredArray& array, AtomicFile& file) {
  if (array.storage == StorageType::kDense) return file.Write(array.elements);
  std::vector<std::byte> dense(array.size_bytes());
  array.Read(array.dtype, dense.data());
  file.Write(dense);
}

}  // namespace

void Convert(const ConvertOptions& options) {
  const ParamsFormat format = FormatOfName(options.output);
  const MappedFile input(options.input);
  std::vector<StoredArray> arrays = ListStoredArrays(input);
  if (format == ParamsFormat::kSafetensors) PrepareForSafetensors(arrays);
  WriteArrays(options.output, format, {arrays.begin(), arrays.end()},
              [&arrays](size_t index, AtomicFile& file) { WriteDense(arrays[index], file); });
  LOG(INFO) << "wrote " << options.output << ", with " << arrays.size() << " arrays";
}

}  // namespace shoal
