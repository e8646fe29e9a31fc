#include <cstring>

#include <shoal/data/params.h>

#include "data/atomic_file.h"
#include "data/byte_reader.h"
#include "data/convert.h"
#include "data/params_file.h"

namespace shoal {
namespace {

// Its header is a JSON object, after a length of 8 bytes. A .params file has 0 there.
bool IsSafetensors(std::span<const std::byte> bytes) {
  return bytes.size() > sizeof(uint64_t) && bytes[sizeof(uint64_t)] == std::byte{'{'};
}

std::vector<NamedArray> LoadAll(const std::vector<StoredArray>& stored, Engine& engine) {
  std::vector<NamedArray> arrays;
  for (const StoredArray& source : stored) {
    NDArray& array = arrays.emplace_back(NamedArray{source.name}).array;
    if (source.shape.ndim() == 0) continue;
    array = NDArray(source.shape, Context::Cpu(), source.dtype, engine);
    source.Read(source.dtype, array.bytes());
  }
  return arrays;
}

}  // namespace

void StoredArray::Read(DType type, std::byte* target) const {
  if (!run_starts) return ConvertElements(dtype, elements.data(), type, target, shape.size());
  if (shape.size() > 0) std::memset(target, 0, shape.size() * SizeOf(type));
  if (run_starts->empty()) return;
  const int64_t run_bytes = std::ssize(elements) / std::ssize(*run_starts);
  const std::byte* run = elements.data();
  for (const int64_t start : *run_starts) {
    ConvertElements(dtype, run, type, target + start * SizeOf(type), run_bytes / SizeOf(dtype));
    run += run_bytes;
  }
}

std::vector<StoredArray> ListStoredArrays(const MappedFile& file) {
  return ListStoredArrays(file.path(), file.bytes());
}

std::vector<StoredArray> ListStoredArrays(const std::filesystem::path& path,
                                          std::span<const std::byte> bytes) {
  ByteReader reader(path, bytes);
  return IsSafetensors(bytes) ? ReadSafetensors(reader) : ReadMxnetArrays(reader);
}

void WriteArrays(const std::filesystem::path& path, ParamsFormat format,
                 const std::vector<ArrayInfo>& arrays, const ElementWriter& write_elements) {
  AtomicFile file(path);
  if (format == ParamsFormat::kParams) {
    WriteMxnetArrays(file, arrays, write_elements);
  } else {
    file.WriteText(FormatSafetensorsHeader(arrays));
    for (size_t index = 0; index < arrays.size(); ++index) write_elements(index, file);
  }
  file.Commit();
}

std::vector<NamedArray> LoadParams(const std::filesystem::path& path, Engine& engine) {
  const MappedFile file(path);
  return LoadAll(ListStoredArrays(file), engine);
}

std::vector<NamedArray> ParseParams(std::span<const std::byte> bytes, Engine& engine) {
  return LoadAll(ListStoredArrays("the buffer", bytes), engine);
}

void SaveParams(const std::filesystem::path& path, const std::vector<NamedArray>& arrays) {
  std::vector<ArrayInfo> infos;
  infos.reserve(arrays.size());
  for (const auto& [name, array] : arrays) infos.push_back({name, array.shape(), array.dtype()});
  WriteArrays(path, ParamsFormat::kParams, infos, [&arrays](size_t index, AtomicFile& file) {
    file.WriteElements(arrays[index].array);
  });
}

}  // namespace shoal
