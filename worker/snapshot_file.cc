#include "worker/snapshot_file.h"

#include <zlib.h>

#include "data/atomic_file.h"
#include "data/byte_reader.h"

namespace shoal {
namespace {

constexpr uint8_t kVersion = 1;
constexpr std::string_view kMagic = "shoalsn";

uint32_t AddToChecksum(uint32_t checksum, std::span<const std::byte> bytes) {
  if (bytes.empty()) return checksum;  // zlib takes a null pointer to mean a fresh start.
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace

void WriteSnapshotFile(const std::filesystem::path& path, const SnapshotEntries& entries) {
  AtomicFile file(path);
  uint32_t checksum = 0;
  const auto write = [&](std::span<const std::byte> bytes) {
    checksum = AddToChecksum(checksum, bytes);
    file.Write(bytes);
  };
  const auto write_number = [&](auto number) { write(std::as_bytes(std::span(&number, 1))); };
  write_number(kVersion);
  write(std::as_bytes(std::span(kMagic)));
  write_number(uint64_t{entries.size()});
  for (const auto& [name, value] : entries) {
    for (const std::span<const std::byte> field : {std::as_bytes(std::span(name)), value.bytes}) {
      write_number(uint64_t{field.size()});
      write(field);
    }
  }
  file.WriteNumber(checksum);
  file.Commit();
}

SnapshotEntries CheckSnapshotFile(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) throw DamageError(StrCat(path, " is missing"));
  const MappedFile file(path);
  if (file.bytes().size() <= sizeof(uint32_t)) throw DamageError(StrCat(path, " is cut off"));
  ByteReader reader(file);
  const uint32_t checksum =
      AddToChecksum(0, reader.Take(reader.remaining() - sizeof(uint32_t), "the contents"));
  if (checksum != reader.Read<uint32_t>("the checksum")) {
    throw DamageError(StrCat(path, " does not match its checksum; it is cut off or corrupt"));
  }
  return MapSnapshotFile(path);
}

SnapshotEntries MapSnapshotFile(const std::filesystem::path& path) {
  const auto file = std::make_shared<MappedFile>(path);
  ByteReader reader(*file);
  const int version = reader.Read<uint8_t>("the version");
  if (reader.TakeText(kMagic.size(), "the mark") != kMagic) reader.Reject("it is no snapshot");
  Require(version == kVersion, path, " is of format version ", version, ", and this Shoal reads ",
          int{kVersion}, "; resume with the release that wrote it");
  SnapshotEntries entries;
  for (auto left = reader.Read<uint64_t>("the number of entries"); left > 0; --left) {
    const std::string name(reader.TakeText(reader.Read<uint64_t>("a name's length"), "a name"));
    entries[name] = {file, reader.Take(reader.Read<uint64_t>("an entry's length"), name)};
  }
  return entries;
}

}  // namespace shoal
