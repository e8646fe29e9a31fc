#include "worker/snapshot_keeper.h"

#include <glog/logging.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/text.h"
#include "kvstore/session.h"
#include "kvstore/store_types.h"
#include "net/notice.h"

namespace shoal {
namespace {

// With the time to agree on a snapshot and to write it, a failure then costs under 30 s.
constexpr double kDefaultSeconds = 20;
// A vote is read so many steps later, and an asynchronous worker can lead by no more.
constexpr size_t kAsynchronousVoteLag = 8;

constexpr const char* kUpdatesNote = "updates per step";
constexpr const char* kOptimizerNote = "optimizer";
constexpr std::string_view kSettingNote = "optimizer:";

std::string NameCopies(const std::string& name) { return StrCat("array:", name, '\0'); }
std::string NameCopy(const std::string& name, int rank, size_t device) {
  return StrCat(NameCopies(name), rank, ".", device);
}

// A device that the snapshot lacks takes the first one's.
void RestoreArray(const SnapshotEntries& entries, const std::string& name, int rank, size_t device,
                  const NDArray& array) {
  auto found = entries.find(NameCopy(name, rank, device));
  if (found == entries.end()) found = entries.lower_bound(NameCopies(name));
  if (found == entries.end() || !found->first.starts_with(NameCopies(name))) return;
  Require(found->second.size() == array.size_bytes(), "the snapshot has ", found->second.size(),
          " bytes for the array '", name, "', which has ", array.size_bytes());
  array.CopyFromBytes(found->second.bytes);
}

protocol::Payload CopyBytes(const NDArray& array) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(array.size_bytes());
  array.CopyToBytes(*bytes);
  return {bytes, *bytes};
}

// A key's image begins with its count of updates.
protocol::Payload ScaleCount(const protocol::Payload& image, double scale) {
  int64_t count = 0;
  if (scale == 1 || image.bytes.size() < sizeof count) return image;
  const auto copy =
      std::make_shared<std::vector<std::byte>>(image.bytes.begin(), image.bytes.end());
  std::memcpy(&count, copy->data(), sizeof count);
  count = std::llround(static_cast<double>(count) * scale);
  std::memcpy(copy->data(), &count, sizeof count);
  return {copy, *copy};
}

void RequireFinite(const StoreState& state, int64_t step) {
  for (const auto& [key, bytes] : state.trained) {
    const auto is_finite = [](float value) { return std::isfinite(value); };
    Require(std::ranges::all_of(protocol::FloatsOf(bytes), is_finite), "'", key,
            "' or its optimizer's state is not finite after step ", step,
            ", so that step has no snapshot; lower the learning rate");
  }
}

}  // namespace

SnapshotKeeper::SnapshotKeeper(SnapshotOptions options, Party party)
    : options_(std::move(options)), party_(std::move(party)), folder_(options_.folder) {
  Require(!options_.folder.empty(), "Snapshots: the folder is empty");
  Require(options_.every_steps.value_or(1) > 0 && options_.every_seconds.value_or(1) > 0,
          "Snapshots: every_steps and every_seconds must be above 0");
  if (!options_.every_steps && !options_.every_seconds) options_.every_seconds = kDefaultSeconds;
  if (party_.leads()) {
    MakeFolder(folder_.path());
    token_ = lock_.emplace(folder_.path()).token();
  }
  const auto steps = static_cast<double>(options_.every_steps.value_or(0));
  const std::vector<double> first =
      party_.sum({static_cast<double>(token_), party_.leads() ? steps : 0});
  token_ = static_cast<uint32_t>(first[0]);
  Require(first[1] == steps, "the workers disagree on the steps between snapshots: worker 0 has ",
          first[1], ", and worker ", party_.rank, " has ", steps);
  Require(SnapshotLock::ReadToken(folder_.path()) == token_, "worker ", party_.rank,
          " does not see worker 0's files in ", folder_.path(),
          "; snapshots need a folder that all workers share, as over NFS");

  found_ = FindSnapshot(folder_, options_.identity, party_);
  if (party_.leads()) folder_.RemoveUncommitted();
  if (!found_) return;
  taken_step_ = step_ = found_->id.step;
  resumed_notes_ = found_->manifest.notes;
}

void SnapshotKeeper::SetUpdatesPerStep(int64_t updates) {
  notes_[kUpdatesNote] = StrCat(updates);
  const auto former = resumed_notes_.find(kUpdatesNote);
  if (former == resumed_notes_.end()) return;
  count_scale_ = static_cast<double>(updates) / ParseNumber<int>(former->second).value_or(1);
}

void SnapshotKeeper::Start(StoreBase& store, WorkerArrays arrays, Engine& engine) {
  store_ = &store;
  engine_ = &engine;
  arrays_ = std::move(arrays);
  num_keys_ = store.CountKeys();
  first_optimizer_ = store.optimizer_spec();
  if (store.tables() != nullptr) tables_.emplace(*store.tables(), party_);
  if (found_) Restore(*found_);
  watch_.emplace();
  store.Barrier();  // With it, the scheduler and the servers hear of the watch.
  taken_time_ = Clock::now();
  if (lock_) ReportStart(*lock_);
  Notice{Notice::Kind::kSnapshots, StrCat(getpid())}.TellSupervisor();
}

void SnapshotKeeper::ReportStart(SnapshotLock& lock) const {
  const int64_t lost = lock.former_step() - step_;
  LOG_IF(INFO, found_ || lost > 0)
      << (found_ ? StrCat("resumed from the snapshot of step ", step_) : "began again at step 0")
      << (lost > 0 ? StrCat(", which rolls back ", lost, lost == 1 ? " step" : " steps") : "");
  lock.NoteStep(step_);
}

void SnapshotKeeper::Restore(const FoundSnapshot& snapshot) {
  if (const auto name = resumed_notes_.find(kOptimizerNote); name != resumed_notes_.end()) {
    OptimizerSpec changed{.name = name->second};
    for (const auto& [note, text] : resumed_notes_) {
      if (note.starts_with(kSettingNote)) changed.settings[note.substr(kSettingNote.size())] = text;
    }
    store_->SetOptimizer(changed);
  }
  const SnapshotEntries entries = folder_.MapParts(snapshot.id, snapshot.manifest.parts);
  store_->RestoreState([&](const std::string& name) -> std::optional<protocol::Payload> {
    const auto found = entries.find(name);
    if (found == entries.end()) return std::nullopt;
    return name.starts_with("key:") ? ScaleCount(found->second, count_scale_) : found->second;
  });
  if (tables_) tables_->Restore(folder_.PathOf(snapshot.id), entries, count_scale_);
  for (const auto& [name, copies] : arrays_) {
    for (size_t device = 0; device < copies.size(); ++device) {
      RestoreArray(entries, name, party_.rank, device, copies[device]);
    }
  }
}

bool SnapshotKeeper::FinishStep() {
  ++step_;
  if (lock_) lock_->NoteStep(step_);
  if (write_.valid() && write_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    AwaitWrite();
  }
  if (options_.every_steps && step_ % *options_.every_steps == 0) return true;
  const std::chrono::duration<double> age = Clock::now() - taken_time_;
  const bool due = options_.every_seconds && age.count() >= *options_.every_seconds;
  return Vote(TerminationIsRequested() || (due && !write_.valid()));
}

// Clocks and signals differ between workers, so each step sums their wishes along with its
// gradients. All read the sum at the same later step, by which it has arrived.
bool SnapshotKeeper::Vote(bool wanted) {
  if (party_.count == 1) return wanted;
  const NDArray& vote = votes_.emplace_back(Shape{1}, Context::Cpu(), DType::kFloat32, *engine_);
  *vote.data<float>() = wanted ? 1 : 0;
  store_->QueueVote(vote);
  if (votes_.size() <= (IsAsynchronous(store_->type()) ? kAsynchronousVoteLag : 1)) return false;
  const NDArray oldest = std::move(votes_.front());
  votes_.pop_front();
  oldest.WaitToRead();
  return *oldest.data<float>() > 0;
}

Manifest SnapshotKeeper::MakeManifest() const {
  Manifest manifest{party_.count, options_.identity, notes_};
  // The program gives the first one again, but does not repeat the steps in which it changed it.
  const std::optional<OptimizerSpec> optimizer = store_->optimizer_spec();
  if (!optimizer || optimizer == first_optimizer_) return manifest;
  manifest.notes[kOptimizerNote] = optimizer->name;
  for (const auto& [name, text] : optimizer->settings)
    manifest.notes[StrCat(kSettingNote, name)] = text;
  return manifest;
}

void SnapshotKeeper::Take() {
  if (std::exchange(taken_step_, step_) == step_) return;
  Require(store_->CountKeys() == num_keys_,
          "Snapshots: the store has got keys that could not be restored; call every Init first");
  taken_time_ = Clock::now();
  AwaitWrite();
  const bool stops = store_->SumOverWorkers({TerminationIsRequested() ? 1.0 : 0.0})[0] > 0;
  votes_.clear();
  if (party_.leads()) folder_.RemoveUncommitted();
  const SnapshotId id{step_, token_};
  WrittenRows rows;
  if (tables_) {
    store_->Barrier();
    rows = tables_->Write(folder_.PathOf(id));
  }
  StoreState state = store_->CopyState();
  state.entries.merge(rows.entries);
  for (const auto& [name, copies] : arrays_) {
    for (size_t device = 0; device < copies.size(); ++device) {
      state.entries[NameCopy(name, party_.rank, device)] = CopyBytes(copies[device]);
    }
  }
  const auto write = [folder = folder_, id, part = party_.rank](const StoreState& own,
                                                                const WrittenRows& own_rows,
                                                                const Manifest& manifest) {
    RequireFinite(own, id.step);
    try {
      const bool committed =
          folder.WritePart(id, part, own.entries, manifest, [&] { own_rows.Commit(); });
      // A terminal has the progress bar instead.
      LOG_IF(INFO, committed && isatty(STDERR_FILENO) == 0)
          << "committed the snapshot of step " << id.step;
      return true;
    } catch (const std::exception& error) {
      LOG(WARNING) << "step " << id.step
                   << " has no snapshot, and the earlier ones stand: " << Tame(error.what());
      return false;
    }
  };
  write_ = std::async(std::launch::async, write, std::move(state), std::move(rows), MakeManifest());
  if (stops) StopJob();
}

// Also frees the copy.
bool SnapshotKeeper::AwaitWrite() { return !write_.valid() || write_.get(); }

void SnapshotKeeper::StopJob() {
  const bool saved = store_->SumOverWorkers({AwaitWrite() ? 0.0 : 1.0})[0] == 0;
  store_->Close();
  const std::string cause =
      StrCat("SIGTERM stopped training after step ", step_, ", which has ", saved ? "its" : "no",
             " snapshot in ", folder_.path(), "; run the same command to resume");
  Notice{Notice::Kind::kInterrupted, cause}.TellSupervisor();
  Fail(cause);
}

void SnapshotKeeper::Close() {
  AwaitWrite();
  store_->Barrier();
  watch_.reset();
}

}  // namespace shoal
