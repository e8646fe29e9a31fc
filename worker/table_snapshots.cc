#include "worker/table_snapshots.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "worker/table_file.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;
using protocol::Payload;
using protocol::TableState;

// Past these a chain starts afresh, so that it takes bounded room and time to load.
constexpr int64_t kMaxChainFiles = 256;
constexpr int64_t kMaxRecordsPerId = 3;
constexpr size_t kMaxOpenFiles = 64;

class NotFinite : public Error {
 public:
  using Error::Error;
};

std::string NameChains(const std::string& table) { return StrCat("table:", table, '\0'); }

std::string NameFile(int64_t table, int64_t server, int64_t number) {
  return fmt::format("rows-{}-{}-{}", table, server, number);
}

int64_t CountRecords(std::span<const std::byte> page, const protocol::TableSpec& spec,
                     int64_t runs) {
  int64_t count = 0;
  for (; !page.empty(); ++count) {
    const protocol::Record record = protocol::TakeRecord(page, spec.width * runs);
    if (AreFinite(record.floats())) continue;
    throw NotFinite(
        StrCat("row ", record.header.id, " of table '", spec.name,
               "' or its optimizer's state is not finite, so this step has no snapshot; "
               "lower the learning rate"));
  }
  return count;
}

}  // namespace

void WrittenRows::Commit() const {
  if (failure) std::rethrow_exception(failure);
  for (const std::unique_ptr<SnapshotFileWriter>& file : files) file->Commit();
}

WrittenRows TableSnapshots::Write(const fs::path& snapshot) {
  if (std::exchange(last_edition_, tables_.edition()) != tables_.edition()) chains_.clear();
  WrittenRows written;
  try {
    fs::create_directory(snapshot);
    for (int64_t table = 0; table < std::ssize(tables_.specs()); ++table) {
      const std::vector<TableState> states = tables_.ReadStates(table);
      for (int server = party_.rank; server < std::ssize(states); server += party_.count) {
        Chain& chain = chains_.try_emplace({table, server}, Chain{.table = table, .server = server})
                           .first->second;
        chain = Extend(chain, states[server], snapshot, written);
        written.entries[StrCat(NameChains(tables_.specs()[table].name), server)] =
            protocol::PayloadWith(chain);
      }
    }
  } catch (const NotFinite&) {
    throw;
  } catch (const std::exception&) {
    // A full disk must not stop training. A failed job shows at the store's next call.
    written = {.failure = std::current_exception()};
    chains_.clear();
  }
  last_snapshot_ = snapshot;
  return written;
}

// The last snapshot may have failed, and some file systems have no links.
bool TableSnapshots::LinkEarlierFiles(const Chain& chain, const fs::path& snapshot) const {
  for (int64_t number = 0; number < chain.files; ++number) {
    const std::string name = NameFile(chain.table, chain.server, number);
    std::error_code error;
    fs::create_hard_link(last_snapshot_ / name, snapshot / name, error);
    if (!error) continue;
    while (number-- > 0) fs::remove(snapshot / NameFile(chain.table, chain.server, number));
    return false;
  }
  return true;
}

TableSnapshots::Chain TableSnapshots::Extend(Chain chain, const TableState& state,
                                             const fs::path& snapshot, WrittenRows& written) {
  const bool is_short = chain.files < kMaxChainFiles &&
                        chain.records < kMaxRecordsPerId * (state.rows + state.candidates);
  if (!is_short || !LinkEarlierFiles(chain, snapshot)) chain.files = chain.records = 0;
  protocol::ScanRequest scan{.least_stamp = chain.files > 0 ? chain.state.clock + 1 : 0,
                             .runs = state.runs};
  auto file = std::make_unique<SnapshotFileWriter>(
      snapshot / NameFile(chain.table, chain.server, chain.files));
  for (scan.part = 0; scan.part < protocol::kTableParts; ++scan.part) {
    for (scan.first = 0;;) {
      const Payload page = tables_.Scan(chain.table, static_cast<int>(chain.server), scan);
      if (page.size() == 0) break;
      file->Add(StrCat(scan.part, ":", scan.first), page.bytes);
      scan.first += CountRecords(page.bytes, tables_.specs()[chain.table], state.runs);
    }
    chain.records += scan.first;
  }
  if (written.files.size() < kMaxOpenFiles) {
    written.files.push_back(std::move(file));
  } else {
    file->Commit();
  }
  chain.state = state;
  ++chain.files;
  for (int64_t number = 0; number < chain.files; ++number) {
    written.entries[StrCat(kOtherFileEntry, NameFile(chain.table, chain.server, number))] = {};
  }
  return chain;
}

void TableSnapshots::Restore(const fs::path& snapshot, const SnapshotEntries& entries,
                             double step_scale) {
  for (int64_t table = 0; table < std::ssize(tables_.specs()); ++table) {
    const std::string& name = tables_.specs()[table].name;
    std::vector<Chain> chains;
    for (auto entry = entries.lower_bound(NameChains(name));
         entry != entries.end() && entry->first.starts_with(NameChains(name)); ++entry) {
      std::span<const std::byte> bytes = entry->second.bytes;
      chains.push_back(protocol::TakeFront<Chain>(bytes));
    }
    Require(!chains.empty(), "the snapshot has no table '", name, "'");
    // Every push goes to every server, so their clocks agree.
    TableState state = chains[0].state;
    state.steps = std::llround(static_cast<double>(state.steps) * step_scale);
    tables_.Reset(table, state, party_.leads());
    party_.sum({});
    for (size_t i = party_.rank; i < chains.size(); i += party_.count) {
      Replay(chains[i], table, snapshot);
    }
  }
}

void TableSnapshots::Replay(const Chain& chain, int64_t table, const fs::path& snapshot) {
  const int64_t runs = chain.state.runs;
  Require(1 <= runs && runs <= protocol::kMaxRowRuns, "the snapshot's rows have ", runs, " runs");
  RowStore::Writer writer(tables_, table, runs);
  for (int64_t number = 0; number < chain.files; ++number) {
    for (auto [name, page] :
         MapSnapshotFile(snapshot / NameFile(chain.table, chain.server, number))) {
      while (page.size() > 0) {
        const protocol::Record record =
            protocol::TakeRecord(page.bytes, tables_.specs()[table].width * runs);
        if (record.header.stamp >= chain.state.horizon) writer.Add(record.header, record.floats());
      }
    }
  }
  writer.Flush();
}

}  // namespace shoal
