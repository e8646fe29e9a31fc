#include "worker/snapshot_file.h"

#include "data/byte_reader.h"
#include "worker/checksum.h"

namespace shoal {
namespace {

constexpr uint8_t kVersion = 1;
constexpr std::string_view kMagic = "shoalsn";

}  // namespace

SnapshotFileWriter::SnapshotFileWriter(const std::filesystem::path& path) : file_(path) {
  Write(std::as_bytes(std::span(&kVersion, 1)));
  Write(std::as_bytes(std::span(kMagic)));
}

void SnapshotFileWriter::Write(std::span<const std::byte> bytes) {
  checksum_ = AddToChecksum(checksum_, bytes);
  file_.Write(bytes);
}

void SnapshotFileWriter::Add(const std::string& name, std::span<const std::byte> value) {
  for (const std::span<const std::byte> field : {std::as_bytes(std::span(name)), value}) {
    const uint64_t length = field.size();
    Write(std::as_bytes(std::span(&length, 1)));
    Write(field);
  }
}

void SnapshotFileWriter::Commit() {
  file_.WriteNumber(checksum_);
  file_.Commit();
}

void WriteSnapshotFile(const std::filesystem::path& path, const SnapshotEntries& entries) {
  SnapshotFileWriter file(path);
  for (const auto& [name, value] : entries) file.Add(name, value.bytes);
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
  while (reader.remaining() > sizeof(uint32_t)) {
    const std::string name(reader.TakeText(reader.Read<uint64_t>("a name's length"), "a name"));
    entries[name] = {file, reader.Take(reader.Read<uint64_t>("an entry's length"), name)};
  }
  return entries;
}

}  // namespace shoal
