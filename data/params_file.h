#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <shoal/data/params.h>
#include <shoal/engine/ndarray.h>

// Files of weights in either format, one array at a time, for a process that has no room for all.
namespace shoal {

class AtomicFile;
class ByteReader;
class MappedFile;

enum class ParamsFormat { kParams, kSafetensors };

// The largest real models have a few thousand.
constexpr int64_t kMaxFileArrays = int64_t{1} << 20;

struct ArrayInfo {
  int64_t size_bytes() const { return shape.size() * SizeOf(dtype); }

  std::string name;
  Shape shape;  // Without axes for a null array.
  DType dtype = DType::kFloat32;
};

struct StoredArray : ArrayInfo {
  // Writes all the elements of the shape to `target`, as `type`.
  void Read(DType type, std::byte* target) const;

  std::span<const std::byte> elements;  // In the file, and not aligned.
  // As in SparseParts.
  StorageType storage = StorageType::kDense;
  std::vector<int64_t> indices;
  std::vector<int64_t> offsets;
};

// Tells the format by the first bytes, checks the whole file, and allocates no array. The results
// point into the file. `path` only names the bytes in errors. Unless they stay sparse, sparse
// arrays are bounded by their dense size.
std::vector<StoredArray> ListStoredArrays(const MappedFile& file);
std::vector<StoredArray> ListStoredArrays(const std::filesystem::path& path,
                                          std::span<const std::byte> bytes,
                                          bool stay_sparse = false);

// LoadParams, from a file's bytes.
std::vector<NamedArray> ParseParams(std::span<const std::byte> bytes,
                                    Engine& engine = Engine::Default());

// Calls `write_elements` for each array that is not null, in order. On failure `path` is left as it
// was.
using ElementWriter = std::function<void(size_t index, AtomicFile& file)>;
void WriteArrays(const std::filesystem::path& path, ParamsFormat format,
                 const std::vector<ArrayInfo>& arrays, const ElementWriter& write_elements);

// The parts of those for each format.
std::vector<StoredArray> ReadMxnetArrays(ByteReader& reader, bool stay_sparse);
// `sources` is empty, or has each array. Those that are sparse are written from there.
void WriteMxnetArrays(AtomicFile& file, const std::vector<ArrayInfo>& arrays,
                      const ElementWriter& write_elements, std::span<const NDArray> sources = {});
std::vector<StoredArray> ReadSafetensors(ByteReader& reader);
std::string FormatSafetensorsHeader(const std::vector<ArrayInfo>& arrays);

}  // namespace shoal
