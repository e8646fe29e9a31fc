#pragma once

#include <filesystem>

#include <shoal/kvstore/kvstore.h>

// A table's rows as one file, without optimizer states; see docs/tables.md. Every worker makes
// these calls, and they block. Worker 0 streams the file, so no process holds the table.
namespace shoal {

// On failure `path` is left as it was.
void SaveTable(KVStore& store, const StoreKey& key, const std::filesystem::path& path);
// Replaces all that the table has.
void LoadTable(KVStore& store, const StoreKey& key, const std::filesystem::path& path);

}  // namespace shoal
