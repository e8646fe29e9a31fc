#include <functional>
#include <queue>

#include <shoal/worker/tables.h>

#include "kvstore/row_store.h"
#include "net/row_hash.h"
#include "worker/base_of.h"
#include "worker/table_file.h"

namespace shoal {
namespace {

// Loaded rows get stamps below this, at random. With one stamp, an eviction would take them all.
constexpr int64_t kLoadedStamps = 1024;

// One server's records in one part of a table.
class Cursor {
 public:
  Cursor(RowStore& tables, int64_t table, int server, int part)
      : tables_(tables), table_(table), server_(server), request_{.part = part} {}

  // The record lasts until the next call. False after the last.
  bool Next() {
    if (page_.size() == 0) page_ = tables_.Scan(table_, server_, request_);
    if (page_.size() == 0) return false;
    record_ = protocol::TakeRecord(page_.bytes, tables_.specs()[table_].width);
    ++request_.first;
    return true;
  }
  const protocol::Record& record() const { return record_; }

 private:
  RowStore& tables_;
  int64_t table_;
  int server_;
  protocol::ScanRequest request_;
  protocol::Payload page_;
  protocol::Record record_;
};

void WriteTable(RowStore& tables, int64_t table, const std::filesystem::path& path) {
  const protocol::TableSpec& spec = tables.specs()[table];
  TableFileWriter file(path, spec.width);
  for (int part = 0; part < protocol::kTableParts; ++part) {
    std::vector<Cursor> cursors;
    using Head = std::pair<uint64_t, int>;
    std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
    const auto advance = [&](int server) {
      if (cursors[server].Next()) heads.emplace(cursors[server].record().header.id, server);
    };
    for (int server = 0; server < tables.carrier().num_servers(); ++server) {
      cursors.emplace_back(tables, table, server, part);
      advance(server);
    }
    while (!heads.empty()) {
      const auto [id, server] = heads.top();
      heads.pop();
      const protocol::Record& record = cursors[server].record();
      Require(AreFinite(record.floats()), "row ", id, " of table '", spec.name,
              "' is no longer finite, so ", path, " was not written; lower the learning rate");
      if (record.header.is_row()) file.Add(part, id, record.floats());
      advance(server);
    }
  }
  file.Commit();
}

void ReadTable(RowStore& tables, int64_t table, const TableFile& file) {
  RowStore::Writer writer(tables, table, 1);
  for (int64_t index = 0; index < file.size(); ++index) {
    const uint64_t id = file.id(index);
    writer.Add({id, static_cast<uint32_t>(protocol::HashOfId()(id) % kLoadedStamps)},
               file.row(index));
  }
  writer.Flush();
}

// Runs `action` on worker 0, while no worker pushes. If it throws, so do all the others.
void RunOnFirst(KVStore& store, const std::function<void()>& action) {
  store.Barrier();
  try {
    if (store.rank() == 0) action();
  } catch (const std::exception& cause) {
    if (store.num_workers() > 1) store.Abort(cause.what());
    throw;
  }
  store.Barrier();
}

}  // namespace

void SaveTable(KVStore& store, const StoreKey& key, const std::filesystem::path& path) {
  StoreBase& base = BaseOf(store);
  const int64_t table = base.FindTable(key.name());
  RunOnFirst(store, [&] { WriteTable(*base.tables(), table, path); });
}

void LoadTable(KVStore& store, const StoreKey& key, const std::filesystem::path& path) {
  StoreBase& base = BaseOf(store);
  const int64_t table = base.FindTable(key.name());
  RowStore& tables = *base.tables();
  if (store.rank() != 0) tables.Reset(table, {}, /*leads=*/false);
  RunOnFirst(store, [&] {
    const TableFile file(path);
    file.RequireWidth(tables.specs()[table].width);
    tables.Reset(table, {.clock = kLoadedStamps}, /*leads=*/true);
    ReadTable(tables, table, file);
  });
}

}  // namespace shoal
