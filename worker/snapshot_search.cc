#include "worker/snapshot_search.h"

#include <glog/logging.h>

#include "net/notice.h"

namespace shoal {
namespace {

void RequireSameIdentity(const SnapshotFolder& folder, const Texts& stored, const Texts& own) {
  constexpr int kMaxNamed = 3;
  Texts all = own;
  all.insert(stored.begin(), stored.end());
  std::string differences;
  int count = 0;
  for (const auto& entry : all) {
    const auto text_in = [&entry](const Texts& texts) {
      const auto found = texts.find(entry.first);
      return found == texts.end() ? "missing" : found->second;
    };
    if (text_in(stored) == text_in(own) || ++count > kMaxNamed) continue;
    differences +=
        StrCat(entry.first, " is ", text_in(stored), " there and ", text_in(own), " here; ");
  }
  Require(count == 0, "the snapshots in ", folder.path(),
          " are of another model or run: ", differences,
          count > kMaxNamed ? StrCat(count - kMaxNamed, " more differ; ") : "",
          "resume with what they have, or give another folder");
}

// Empty if the manifest, or this worker's share of the parts, is damaged.
std::optional<Manifest> CheckShare(const SnapshotFolder& folder, SnapshotId id,
                                   const Party& party) {
  try {
    Manifest manifest = folder.ReadManifest(id);
    for (int part = party.rank; part < manifest.parts; part += party.count)
      folder.CheckPart(id, part);
    return manifest;
  } catch (const DamageError& error) {
    LOG(WARNING) << Tame(error.what());
    return std::nullopt;
  }
}

}  // namespace

std::optional<FoundSnapshot> FindSnapshot(const SnapshotFolder& folder, const Texts& identity,
                                          const Party& party) {
  std::vector<SnapshotId> candidates;
  if (party.leads()) candidates = folder.ListCommitted();
  for (size_t index = 0;; ++index) {
    const SnapshotId own = index < candidates.size() ? candidates[index] : SnapshotId();
    const std::vector<double> next =
        party.sum({static_cast<double>(index < candidates.size()), static_cast<double>(own.step),
                   static_cast<double>(own.token)});
    if (next[0] == 0) return std::nullopt;
    const SnapshotId id{static_cast<int64_t>(next[1]), static_cast<uint32_t>(next[2])};
    const std::optional<Manifest> manifest = CheckShare(folder, id, party);
    if (manifest && party.leads()) RequireSameIdentity(folder, manifest->identity, identity);
    if (party.sum({manifest ? 0.0 : 1.0})[0] == 0 && manifest) return FoundSnapshot{id, *manifest};
    if (!party.leads()) continue;
    const std::filesystem::path aside = folder.SetAside(id);
    LOG(WARNING) << "the snapshot of step " << id.step << " is damaged, and is kept as " << aside
                 << (index + 1 < candidates.size() ? "; going back to the one before it"
                                                   : "; there is none before it");
  }
}

}  // namespace shoal
