#include "worker/snapshot_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "data/atomic_file.h"
#include "engine/text.h"
#include "net/job.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr const char* kManifest = "manifest";
constexpr std::string_view kIdentity = "identity:";
constexpr std::string_view kNote = "note:";

std::string NameOf(SnapshotId id) { return fmt::format("step-{:010}-{:08x}", id.step, id.token); }
std::string NamePart(int part) { return fmt::format("part-{:05}", part); }

protocol::Payload BytesOf(const std::string& text) {
  return protocol::Payload::CopyOf(std::as_bytes(std::span(text)));
}

SnapshotEntries EntriesOf(const Manifest& manifest) {
  SnapshotEntries entries = {{"parts", BytesOf(StrCat(manifest.parts))}};
  for (const auto& [name, text] : manifest.identity)
    entries[StrCat(kIdentity, name)] = BytesOf(text);
  for (const auto& [name, text] : manifest.notes) entries[StrCat(kNote, name)] = BytesOf(text);
  return entries;
}

}  // namespace

fs::path SnapshotFolder::PathOf(SnapshotId id) const { return path_ / NameOf(id); }

std::vector<SnapshotId> SnapshotFolder::ListAll() const {
  std::vector<SnapshotId> ids;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    const std::string name = entry.path().filename();
    SnapshotId id;
    // A wrong number does not give the same name again.
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
    std::sscanf(name.c_str(), "step-%18" SCNd64 "-%8" SCNx32, &id.step, &id.token);
    if (id.step >= 0 && NameOf(id) == name) ids.push_back(id);
  }
  std::sort(ids.rbegin(), ids.rend());
  return ids;
}

bool SnapshotFolder::IsCommitted(SnapshotId id) const { return fs::exists(PathOf(id) / kManifest); }

std::vector<SnapshotId> SnapshotFolder::ListCommitted() const {
  std::vector<SnapshotId> ids = ListAll();
  std::erase_if(ids, [this](SnapshotId id) { return !IsCommitted(id); });
  return ids;
}

Manifest SnapshotFolder::ReadManifest(SnapshotId id) const {
  Manifest manifest;
  for (const auto& [name, value] : CheckSnapshotFile(PathOf(id) / kManifest)) {
    const std::string text(reinterpret_cast<const char*>(value.bytes.data()), value.size());
    if (name == "parts") manifest.parts = ParseNumber<int>(text).value_or(0);
    if (name.starts_with(kIdentity)) manifest.identity[name.substr(kIdentity.size())] = text;
    if (name.starts_with(kNote)) manifest.notes[name.substr(kNote.size())] = text;
  }
  Require(0 < manifest.parts && manifest.parts <= kMaxWorkers, PathOf(id) / kManifest,
          " is no manifest");
  return manifest;
}

void SnapshotFolder::CheckPart(SnapshotId id, int part) const {
  for (const auto& [name, value] : CheckSnapshotFile(PathOf(id) / NamePart(part))) {
    if (!name.starts_with(kOtherFileEntry)) continue;
    CheckSnapshotFile(PathOf(id) / fs::path(name.substr(kOtherFileEntry.size())).filename());
  }
}

SnapshotEntries SnapshotFolder::MapParts(SnapshotId id, int parts) const {
  SnapshotEntries entries;
  for (int part = 0; part < parts; ++part)
    entries.merge(MapSnapshotFile(PathOf(id) / NamePart(part)));
  return entries;
}

// By a listing, which NFS refreshes after this process's own change to the folder.
bool SnapshotFolder::HasParts(SnapshotId id, int parts) const {
  for (const fs::directory_entry& entry : fs::directory_iterator(PathOf(id))) {
    if (entry.path().filename().string().starts_with("part-")) --parts;
  }
  return parts == 0;
}

bool SnapshotFolder::WritePart(SnapshotId id, int part, const SnapshotEntries& entries,
                               const Manifest& manifest,
                               const std::function<void()>& commit_others) const {
  try {
    if (commit_others) commit_others();
    std::error_code error;
    fs::create_directory(PathOf(id), error);
    Require(!error, "cannot make ", PathOf(id), ": ", error.message());
    WriteSnapshotFile(PathOf(id) / NamePart(part), entries);
    if (!HasParts(id, manifest.parts)) return false;
    if (IsCommitted(id)) return false;  // By another that finished at the same time.
    WriteSnapshotFile(PathOf(id) / kManifest, EntriesOf(manifest));
    SyncFolder(path_);
  } catch (const std::exception&) {
    std::error_code unknown;
    if (!fs::exists(PathOf(id) / kManifest, unknown)) Remove(id);  // Another may have committed it.
    throw;
  }
  int older = 0;
  for (const SnapshotId other : ListCommitted()) {
    if (other.step < id.step && ++older > 1) Remove(other);
  }
  return true;
}

// The manifest goes first, so that what a crash leaves is not taken for a damaged snapshot.
void SnapshotFolder::Remove(SnapshotId id) const {
  std::error_code ignored;
  fs::remove(PathOf(id) / kManifest, ignored);
  fs::remove_all(PathOf(id), ignored);
}

void SnapshotFolder::RemoveUncommitted() const {
  for (const SnapshotId id : ListAll()) {
    if (!IsCommitted(id)) Remove(id);
  }
}

fs::path SnapshotFolder::SetAside(SnapshotId id) const {
  fs::path aside = path_ / ("damaged-" + NameOf(id));
  fs::rename(PathOf(id), aside);
  return aside;
}

}  // namespace shoal
