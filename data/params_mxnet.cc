// MXNet's .params format, in every version.
#include <algorithm>
#include <limits>
#include <string_view>

#include <shoal/engine/sparse.h>

#include "data/atomic_file.h"
#include "data/byte_reader.h"
#include "data/convert.h"
#include "data/params_file.h"
#include "engine/dtype_code.h"
#include "engine/sparse_layout.h"
#include "engine/text.h"

namespace shoal {
namespace {

constexpr uint64_t kListMagic = 0x112;
constexpr uint32_t kMagicV1 = 0xF993FAC8;
constexpr uint32_t kMagicV2 = 0xF993FAC9;
constexpr uint32_t kMagicV3 = 0xF993FACA;  // NumPy's meaning of shapes.
// Of all sparse arrays in a file, once dense. Nothing else bounds them by the file's length.
constexpr int64_t kMaxExpandedBytes = int64_t{16} << 30;

template <class Extent>
std::vector<int64_t> ReadExtents(ByteReader& reader, int64_t ndim) {
  if (ndim < 0 || ndim > kMaxFileAxes) {
    reader.Reject("an array has ", ndim, " axes; expected 0 to ", kMaxFileAxes);
  }
  std::vector<int64_t> dims(ndim);
  for (int64_t& dim : dims) dim = reader.Read<Extent>("an extent");
  return dims;
}

// That of a null array has no axes.
Shape ReadShape(ByteReader& reader, bool as_numpy = false) {
  const auto ndim = reader.Read<int32_t>("a number of axes");
  if (!as_numpy) return Shape(ReadExtents<int64_t>(reader, ndim));
  if (ndim == -1) return {};
  if (ndim == 0) return {1};
  std::vector<int64_t> dims = ReadExtents<int64_t>(reader, ndim);
  const bool unknown = std::find(dims.begin(), dims.end(), -1) != dims.end();
  return unknown ? Shape() : Shape(std::move(dims));
}

DType ReadType(ByteReader& reader) {
  const auto code = reader.Read<int32_t>("an element type");
  return reader.Checked([code] { return DTypeFromCode(code); });
}

DType ReadContextAndType(ByteReader& reader) {
  reader.Take(2 * sizeof(int32_t), "a context");
  return ReadType(reader);
}

StoredArray ReadDense(ByteReader& reader, const Shape& shape) {
  if (shape.ndim() == 0) return {};
  const DType dtype = ReadContextAndType(reader);
  return {{.shape = shape, .dtype = dtype}, reader.TakeElements(shape, dtype)};
}

ArrayInfo ReadIndexHeader(ByteReader& reader) {
  const DType dtype = ReadType(reader);
  if (dtype != DType::kInt64 && dtype != DType::kInt32) {
    reader.Reject("a sparse array has indices of ", dtype, "; expected int64 or int32");
  }
  return {.shape = ReadShape(reader), .dtype = dtype};
}

std::vector<int64_t> ReadIndices(ByteReader& reader, const ArrayInfo& header) {
  const std::span<const std::byte> bytes = reader.TakeElements(header.shape, header.dtype);
  std::vector<int64_t> indices(header.shape.size());
  ConvertElements(header.dtype, bytes.data(), DType::kInt64,
                  std::as_writable_bytes(std::span(indices)).data(), std::ssize(indices));
  return indices;
}

SparseLayout LayoutOf(const StoredArray& array) {
  return {array.storage, array.shape, array.indices, array.offsets};
}

void ReadRowSparse(ByteReader& reader, StoredArray& array) {
  const ArrayInfo rows = ReadIndexHeader(reader);
  const Shape& shape = array.shape;
  const Shape stored = reader.Checked([&] {
    return Shape{rows.shape.size(), shape.Product(1, shape.ndim())};
  });
  array.elements = reader.TakeElements(stored, array.dtype);
  array.indices = ReadIndices(reader, rows);
}

void ReadCsr(ByteReader& reader, StoredArray& array) {
  const Shape& shape = array.shape;
  if (shape.ndim() != 2) reader.Reject("a csr array has shape ", shape, "; expected two axes");
  const ArrayInfo offsets = ReadIndexHeader(reader);
  const ArrayInfo columns = ReadIndexHeader(reader);
  array.elements = reader.TakeElements(columns.shape, array.dtype);
  const int64_t count = columns.shape.size();
  array.offsets = ReadIndices(reader, offsets);
  // An array without values may have no offsets either.
  if (count == 0 && std::ranges::count(array.offsets, 0) == std::ssize(array.offsets)) {
    array.offsets.clear();
  } else {
    reader.Checked([&] { LayoutOf(array).CheckOffsets(count); });
  }
  array.indices = ReadIndices(reader, columns);
}

// `room_bytes` is what the file's sparse arrays may still expand to.
StoredArray ReadSparse(ByteReader& reader, StorageType storage, int64_t& room_bytes) {
  // That of the values follows from the indices. MXNet writes it before it waits for the array, so
  // it may be out of date.
  ReadShape(reader);
  StoredArray array{{.shape = ReadShape(reader)}};
  if (array.shape.ndim() == 0) return {};
  array.storage = storage;
  array.dtype = ReadContextAndType(reader);
  room_bytes -= reader.Checked([&] { return array.size_bytes(); });
  if (room_bytes < 0) {
    reader.Reject("with one of shape ", array.shape, ", the sparse arrays pass the limit of ",
                  FormatBytes(kMaxExpandedBytes), " once they are dense");
  }
  (storage == StorageType::kCsr ? ReadCsr : ReadRowSparse)(reader, array);
  reader.Checked([&] { LayoutOf(array).CheckIndices(); });
  return array;
}

StoredArray ReadArray(ByteReader& reader, int64_t& sparse_room_bytes) {
  const auto magic = reader.Read<uint32_t>("an array's header");
  if (magic == kMagicV1) return ReadDense(reader, ReadShape(reader));
  if (magic != kMagicV2 && magic != kMagicV3) {
    return ReadDense(reader, Shape(ReadExtents<uint32_t>(reader, magic)));
  }
  const auto storage = reader.Read<StorageType>("a storage type");
  if (storage == StorageType::kDense)
    return ReadDense(reader, ReadShape(reader, magic == kMagicV3));
  if (storage != StorageType::kRowSparse && storage != StorageType::kCsr) {
    reader.Reject("an array has storage type ", static_cast<int32_t>(storage),
                  "; expected 0 (dense), 1 (row_sparse) or 2 (csr)");
  }
  return ReadSparse(reader, storage, sparse_room_bytes);
}

void ReadNames(ByteReader& reader, std::vector<StoredArray>& arrays) {
  const auto count = reader.Read<uint64_t>("the number of names");
  if (count == 0) return;
  if (count != arrays.size()) reader.Reject(count, " names for ", arrays.size(), " arrays");
  for (StoredArray& entry : arrays) {
    entry.name = reader.TakeText(reader.Read<uint64_t>("a name's length"), "a name");
  }
}

void ReadListMagic(ByteReader& reader) {
  const auto magic = reader.Read<uint64_t>("the file's header");
  if (magic == kListMagic) return;
  const std::string_view start(reinterpret_cast<const char*>(&magic), sizeof(magic));
  if (start.starts_with("PK\3\4") || start.starts_with("\x93NUMPY")) {
    reader.Reject(
        "this is a zip archive or a NumPy file, as MXNet 2 and PyTorch write; load it "
        "there, and save its arrays as safetensors");
  }
  reader.Reject(
      "this is not an MXNet .params file, which starts with the number 0x112, nor "
      "safetensors",
      start == "version " ? "; it looks like a pointer of Git LFS" : "");
}

void WriteShape(AtomicFile& file, const Shape& shape) {
  file.WriteNumber<int32_t>(shape.ndim());
  for (const int64_t dim : shape.dims()) file.WriteNumber(dim);
}

void WriteContextAndType(AtomicFile& file, DType dtype) {
  // Always cpu(0), so that the file loads on a machine without the device.
  file.WriteNumber<int32_t>(static_cast<int32_t>(DeviceType::kCpu));
  file.WriteNumber<int32_t>(0);
  file.WriteNumber(static_cast<int32_t>(dtype));
}

void WriteHeader(AtomicFile& file, const ArrayInfo& array) {
  file.WriteNumber(kMagicV2);
  file.WriteNumber(StorageType::kDense);
  WriteShape(file, array.shape);
  if (array.shape.ndim() > 0) WriteContextAndType(file, array.dtype);
}

void WriteSparse(AtomicFile& file, const NDArray& array) {
  const std::shared_ptr<const SparseParts> parts = PartsOf(array);
  std::vector<std::span<const int64_t>> lists = {parts->indices};
  if (array.storage_type() == StorageType::kCsr) lists.emplace(lists.begin(), parts->offsets);
  file.WriteNumber(kMagicV2);
  file.WriteNumber(array.storage_type());
  WriteShape(file, parts->values.shape());
  WriteShape(file, array.shape());
  WriteContextAndType(file, array.dtype());
  for (const std::span<const int64_t> list : lists) {
    file.WriteNumber(static_cast<int32_t>(DType::kInt64));
    WriteShape(file, {std::ssize(list)});
  }
  file.WriteElements(parts->values);
  for (const std::span<const int64_t> list : lists) file.Write(std::as_bytes(list));
}

}  // namespace

std::vector<StoredArray> ReadMxnetArrays(ByteReader& reader, bool stay_sparse) {
  ReadListMagic(reader);
  reader.Take(sizeof(uint64_t), "the file's header");
  const auto count = reader.Read<uint64_t>("the number of arrays");
  if (count > reader.remaining() / sizeof(uint32_t)) {
    reader.Reject(count, " arrays cannot fit in the remaining ", reader.remaining(),
                  " bytes; the file is cut off or corrupt");
  }
  if (count > kMaxFileArrays)
    reader.Reject(count, " arrays are past the limit of ", kMaxFileArrays);
  std::vector<StoredArray> arrays;
  int64_t sparse_room_bytes = stay_sparse ? std::numeric_limits<int64_t>::max() : kMaxExpandedBytes;
  while (arrays.size() < count) arrays.push_back(ReadArray(reader, sparse_room_bytes));
  ReadNames(reader, arrays);
  return arrays;
}

void WriteMxnetArrays(AtomicFile& file, const std::vector<ArrayInfo>& arrays,
                      const ElementWriter& write_elements, std::span<const NDArray> sources) {
  file.WriteNumber(kListMagic);
  file.WriteNumber<uint64_t>(0);
  file.WriteNumber<uint64_t>(arrays.size());
  for (size_t index = 0; index < arrays.size(); ++index) {
    if (!sources.empty() && IsSparse(sources[index])) {
      WriteSparse(file, sources[index]);
      continue;
    }
    WriteHeader(file, arrays[index]);
    if (arrays[index].shape.ndim() > 0) write_elements(index, file);
  }
  const bool named = std::ranges::count(arrays, "", &ArrayInfo::name) < std::ssize(arrays);
  file.WriteNumber<uint64_t>(named ? arrays.size() : 0);
  if (!named) return;
  for (const ArrayInfo& array : arrays) {
    file.WriteNumber<uint64_t>(array.name.size());
    file.WriteText(array.name);
  }
}

}  // namespace shoal
