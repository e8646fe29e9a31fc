#include <algorithm>
#include <cstring>

#include <shoal/data/params.h>
#include <shoal/engine/sparse.h>

#include "data/atomic_file.h"
#include "data/byte_reader.h"
#include "data/convert.h"
#include "data/params_file.h"
#include "engine/indices.h"
#include "engine/sparse_layout.h"

namespace shoal {
namespace {

// Its header is a JSON object, after a length of 8 bytes. A .params file has 0 there.
bool IsSafetensors(std::span<const std::byte> bytes) {
  return bytes.size() > sizeof(uint64_t) && bytes[sizeof(uint64_t)] == std::byte{'{'};
}

NDArray Load(const StoredArray& source, Engine& engine) {
  const int64_t count = std::ssize(source.indices);
  Shape stored = source.shape;
  if (source.storage != StorageType::kDense) {
    if (count == 0) return SparseZeros(source.storage, source.shape, {}, source.dtype, engine);
    stored = source.storage == StorageType::kCsr ? Shape{count} : WithRows(source.shape, count);
  }
  NDArray values(stored, Context::Cpu(), source.dtype, engine);
  std::ranges::copy(source.elements, values.bytes());
  if (source.storage == StorageType::kDense) return values;
  return MakeSparse(source.storage, source.shape, {values, source.indices, source.offsets});
}

std::vector<NamedArray> LoadAll(const std::vector<StoredArray>& stored, Engine& engine) {
  std::vector<NamedArray> arrays;
  arrays.reserve(stored.size());
  for (const StoredArray& source : stored) {
    arrays.push_back({source.name, source.shape.ndim() > 0 ? Load(source, engine) : NDArray()});
  }
  return arrays;
}

}  // namespace

void StoredArray::Read(DType type, std::byte* target) const {
  if (storage == StorageType::kDense) {
    return ConvertElements(dtype, elements.data(), type, target, shape.size());
  }
  if (shape.size() > 0) std::memset(target, 0, shape.size() * SizeOf(type));
  SparseLayout{storage, shape, indices, offsets}.ForEachRun(
      [&](int64_t from, int64_t to, int64_t count) {
        ConvertElements(dtype, elements.data() + from * SizeOf(dtype), type,
                        target + to * SizeOf(type), count);
      });
}

std::vector<StoredArray> ListStoredArrays(const MappedFile& file) {
  return ListStoredArrays(file.path(), file.bytes());
}

std::vector<StoredArray> ListStoredArrays(const std::filesystem::path& path,
                                          std::span<const std::byte> bytes, bool stay_sparse) {
  ByteReader reader(path, bytes);
  return IsSafetensors(bytes) ? ReadSafetensors(reader) : ReadMxnetArrays(reader, stay_sparse);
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
  return LoadAll(ListStoredArrays(path, file.bytes(), /*stay_sparse=*/true), engine);
}

std::vector<NamedArray> ParseParams(std::span<const std::byte> bytes, Engine& engine) {
  return LoadAll(ListStoredArrays("the buffer", bytes, /*stay_sparse=*/true), engine);
}

void SaveParams(const std::filesystem::path& path, const std::vector<NamedArray>& arrays) {
  std::vector<ArrayInfo> infos;
  std::vector<NDArray> sources;
  for (const auto& [name, array] : arrays) {
    infos.push_back({name, array.shape(), array.dtype()});
    sources.push_back(array);
  }
  AtomicFile file(path);
  const auto write = [&sources](size_t index, AtomicFile& to) { to.WriteElements(sources[index]); };
  WriteMxnetArrays(file, infos, write, sources);
  file.Commit();
}

}  // namespace shoal
