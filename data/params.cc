#include <algorithm>

#include <shoal/data/params.h>

#include "data/atomic_file.h"
#include "data/byte_reader.h"
#include "data/params_file.h"

namespace shoal {
namespace {

constexpr uint64_t kListMagic = 0x112;
constexpr uint32_t kMagicV1 = 0xF993FAC8;
constexpr uint32_t kMagicV2 = 0xF993FAC9;
constexpr uint32_t kMagicV3 = 0xF993FACA;  // NumPy's meaning of shapes.
constexpr int32_t kDenseStorage = 0;

template <class Extent>
std::vector<int64_t> ReadExtents(ByteReader& reader, int64_t ndim) {
  if (ndim < 0 || ndim > kMaxFileAxes) {
    reader.Reject("an array has ", ndim, " axes; expected 0 to ", kMaxFileAxes);
  }
  std::vector<int64_t> dims(ndim);
  for (int64_t& dim : dims) dim = reader.Read<Extent>("an extent");
  return dims;
}

void RequireDense(ByteReader& reader) {
  const auto storage = reader.Read<int32_t>("a storage type");
  if (storage != kDenseStorage) {
    reader.Reject("an array has storage type ", storage,
                  "; only dense arrays (0) can be read, so save it with tostype('default')");
  }
}

// Reads an array's header up to the end of its shape. A null array has no dimensions.
Shape ReadShape(ByteReader& reader) {
  const auto magic = reader.Read<uint32_t>("an array's header");
  if (magic != kMagicV1 && magic != kMagicV2 && magic != kMagicV3) {
    return Shape(ReadExtents<uint32_t>(reader, magic));
  }
  if (magic != kMagicV1) RequireDense(reader);
  const auto ndim = reader.Read<int32_t>("a number of axes");
  if (magic != kMagicV3) return Shape(ReadExtents<int64_t>(reader, ndim));
  if (ndim == -1) return {};
  if (ndim == 0) return {1};
  std::vector<int64_t> dims = ReadExtents<int64_t>(reader, ndim);
  const bool unknown = std::find(dims.begin(), dims.end(), -1) != dims.end();
  return unknown ? Shape() : Shape(std::move(dims));
}

StoredArray ReadArray(ByteReader& reader) {
  const Shape shape = ReadShape(reader);
  if (shape.ndim() == 0) return {};
  reader.Take(2 * sizeof(int32_t), "a context");
  const auto code = reader.Read<int32_t>("an element type");
  const DType dtype = reader.Checked([code] { return DTypeFromCode(code); });
  return {.shape = shape, .dtype = dtype, .elements = reader.TakeElements(shape, dtype)};
}

void ReadNames(ByteReader& reader, std::vector<StoredArray>& arrays) {
  const auto count = reader.Read<uint64_t>("the number of names");
  if (count == 0) return;
  if (count != arrays.size()) reader.Reject(count, " names for ", arrays.size(), " arrays");
  for (StoredArray& entry : arrays) {
    entry.name = reader.TakeText(reader.Read<uint64_t>("a name's length"), "a name");
  }
}

void WriteArray(AtomicFile& file, const NDArray& array) {
  file.WriteNumber(kMagicV2);
  file.WriteNumber(kDenseStorage);
  file.WriteNumber<int32_t>(array.shape().ndim());
  if (array.is_null()) return;
  for (const int64_t dim : array.shape().dims()) file.WriteNumber(dim);
  // Always cpu(0), so that the file loads on a machine without the device.
  file.WriteNumber(static_cast<int32_t>(DeviceType::kCpu));
  file.WriteNumber<int32_t>(0);
  file.WriteNumber(static_cast<int32_t>(array.dtype()));
  file.WriteElements(array);
}

}  // namespace

std::vector<StoredArray> ListStoredArrays(const MappedFile& file) {
  ByteReader reader(file);
  if (reader.Read<uint64_t>("the file's header") != kListMagic) {
    reader.Reject("this is not an MXNet .params file, which starts with the number 0x112");
  }
  reader.Take(sizeof(uint64_t), "the file's header");
  const auto count = reader.Read<uint64_t>("the number of arrays");
  if (count > reader.remaining() / sizeof(uint32_t)) {
    reader.Reject(count, " arrays cannot fit in the remaining ", reader.remaining(),
                  " bytes; the file is cut off or corrupt");
  }
  std::vector<StoredArray> arrays;
  while (arrays.size() < count) arrays.push_back(ReadArray(reader));
  ReadNames(reader, arrays);
  return arrays;
}

std::vector<NamedArray> LoadParams(const std::filesystem::path& path, Engine& engine) {
  const MappedFile file(path);
  std::vector<NamedArray> arrays;
  for (const StoredArray& stored : ListStoredArrays(file)) {
    NDArray& array = arrays.emplace_back(NamedArray{stored.name}).array;
    if (stored.shape.ndim() == 0) continue;
    array = NDArray(stored.shape, Context::Cpu(), stored.dtype, engine);
    std::ranges::copy(stored.elements, array.bytes());
  }
  return arrays;
}

void WriteParams(const std::filesystem::path& path, const std::vector<std::string>& names,
                 const std::function<NDArray(size_t)>& fetch) {
  AtomicFile file(path);
  file.WriteNumber(kListMagic);
  file.WriteNumber<uint64_t>(0);
  file.WriteNumber<uint64_t>(names.size());
  for (size_t i = 0; i < names.size(); ++i) WriteArray(file, fetch(i));
  const bool named = std::ranges::count(names, "") < std::ssize(names);
  file.WriteNumber<uint64_t>(named ? names.size() : 0);
  for (size_t i = 0; named && i < names.size(); ++i) {
    file.WriteNumber<uint64_t>(names[i].size());
    file.WriteText(names[i]);
  }
  file.Commit();
}

void SaveParams(const std::filesystem::path& path, const std::vector<NamedArray>& arrays) {
  std::vector<std::string> names;
  names.reserve(arrays.size());
  for (const NamedArray& entry : arrays) names.push_back(entry.name);
  WriteParams(path, names, [&arrays](size_t index) { return arrays[index].array; });
}

}  // namespace shoal
