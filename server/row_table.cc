#include "server/row_table.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <limits>
#include <utility>

#include "engine/random.h"
#include "engine/text.h"
#include "net/row_hash.h"
#include "server/row_map.h"

namespace shoal::protocol {
namespace {

// So many lookups have their cache misses under way together.
constexpr size_t kBlockIds = 128;
// What a budget counts for an id in the map: 16 bytes, when the map is at its emptiest.
constexpr int64_t kIndexBytes = 40;
// Eviction walks through the whole map, so it makes room for many steps.
constexpr double kShareKept = 0.875;
constexpr size_t kEvictionSample = 65536;

template <class Visit>
void ForEachBlock(std::span<const uint64_t> ids, const Visit& visit) {
  for (size_t first = 0; first < ids.size(); first += kBlockIds) {
    visit(ids.subspan(first, std::min(kBlockIds, ids.size() - first)), first);
  }
}

// For a short row, a call to memmove would cost more than the copying.
void CopyRow(const float* from, int64_t width, float* to) {
  constexpr int64_t kPiece = 16;
  int64_t done = 0;
  for (; done + kPiece <= width; done += kPiece) {
    std::memcpy(to + done, from + done, kPiece * sizeof(float));
  }
  std::copy(from + done, from + width, to + done);
}

}  // namespace

// A map that grows needs its old and its new memory at once, and holds up the server meanwhile.
// In parts, both are small.
struct RowTable::Index {
  RowMap& Of(uint64_t id) { return parts[PartOfId(id)]; }

  std::array<RowMap, kTableParts> parts;
};

RowTable::RowTable(TableSpec spec, std::shared_ptr<const Optimizer> optimizer)
    : spec_(std::move(spec)),
      seed_(XXH3_64bits_withSeed(spec_.name.data(), spec_.name.size(), spec_.seed)),
      index_(std::make_unique<Index>()),
      rows_(spec_.width) {
  UseOptimizer(std::move(optimizer), /*afresh=*/true);
}

RowTable::~RowTable() = default;

void RowTable::UseOptimizer(std::shared_ptr<const Optimizer> optimizer, bool afresh) {
  if (!spec_.optimize || optimizer == nullptr) return;
  optimizer_ = std::move(optimizer);
  if (!afresh && state_.runs == 1 + optimizer_->num_states()) return;
  state_.steps = 0;
  state_.runs = 1 + optimizer_->num_states();
  rows_.Reshape(row_floats(), /*kept=*/spec_.width, num_slots_);
}

const RowEntry* RowTable::Find(uint64_t id) const { return index_->Of(id).Find(id); }

// GCC drops a call to a function that only prefetches, so this one has a fence and makes no calls.
[[gnu::flatten]] void RowTable::Prefetch(std::span<const uint64_t> ids) const {
  for (const uint64_t id : ids) index_->Of(id).Prefetch(id);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

RowEntry& RowTable::FindOrAdd(uint64_t id) {
  const auto [entry, is_new] = index_->Of(id).FindOrAdd(id);
  if (is_new) ++state_.candidates;
  return entry;
}

// Leaves the value unset.
void RowTable::Admit(RowEntry& entry) {
  if (free_slots_.empty()) {
    Require(num_slots_ < RowEntry::kMaxSlots, "table '", spec_.name, "' has ", num_slots_,
            " rows on one server, which is the limit; add servers");
    rows_.Reserve(num_slots_ + 1);
    entry.place = static_cast<int32_t>(num_slots_++);
  } else {
    entry.place = static_cast<int32_t>(free_slots_.back());
    free_slots_.pop_back();
    std::fill_n(rows_[entry.slot()], row_floats(), 0.0F);
  }
  --state_.candidates;
  ++state_.rows;
}

void RowTable::WriteInitialValue(uint64_t id, float* value) const {
  if (spec_.init_scale == 0) return static_cast<void>(std::fill_n(value, spec_.width, 0.0F));
  const RandomStream stream{
      .seed = seed_, .purpose = RandomPurpose::kTableRow, .step = static_cast<uint32_t>(id >> 32U)};
  for (int64_t first = 0; first < spec_.width; first += 4) {
    const philox4x32_ctr_t bits = stream.Bits(id, first / 4);
    for (int64_t i = first; i < std::min(first + 4, spec_.width); ++i) {
      value[i] = (2 * UniformFromBits(bits.v[i - first]) - 1) * spec_.init_scale;
    }
  }
}

void RowTable::Read(std::span<const uint64_t> ids, bool peeks, float* values) const {
  const int64_t width = spec_.width;
  ForEachBlock(ids, [&](std::span<const uint64_t> block, size_t first) {
    Prefetch(block);
    std::array<RowEntry, kBlockIds> entries;
    for (size_t i = 0; i < block.size(); ++i) {
      if (const RowEntry* entry = Find(block[i])) entries[i] = *entry;
      if (entries[i].is_row()) rows_.Prefetch(entries[i].slot(), width);
    }
    for (size_t i = 0; i < block.size(); ++i) {
      float* value = values + (first + i) * width;
      if (entries[i].is_row()) {
        CopyRow(rows_[entries[i].slot()], width, value);
      } else if (!peeks && entries[i].sightings() + 1 >= spec_.admit_after) {
        WriteInitialValue(block[i], value);
      } else {
        std::fill_n(value, width, 0.0F);
      }
    }
  });
}

void RowTable::Update(std::span<const uint64_t> ids, const float* gradients) {
  Require(state_.clock < std::numeric_limits<uint32_t>::max(), "table '", spec_.name, "' has had ",
          state_.clock, " pushes, which is the limit; save it, and load it in a new job");
  Require(!optimizer_ || !(optimizer_->needs_global_norm() || optimizer_->needs_tensor_norms()),
          "table '", spec_.name, "' needs an optimizer that takes no norm");
  ++state_.clock;
  ++state_.steps;
  // As in MXNet, the sum replaces all of a row_sparse key.
  if (!optimizer_ && spec_.num_rows > 0) Evict(state_.clock);
  ForEachBlock(ids, [&](std::span<const uint64_t> block, size_t first) {
    UpdateBlock(block, gradients + first * spec_.width);
  });
  KeepToBudget();
}

void RowTable::UpdateBlock(std::span<const uint64_t> ids, const float* gradients) {
  const int64_t width = spec_.width;
  Prefetch(ids);
  std::array<uint32_t, kBlockIds> slots;
  std::array<size_t, kBlockIds> places;  // Among the ids.
  size_t count = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    RowEntry& entry = FindOrAdd(ids[i]);
    entry.stamp = state_.clock;
    if (!entry.is_row()) {
      entry.SetSightings(entry.sightings() + 1);
      if (entry.sightings() < spec_.admit_after) continue;
      Admit(entry);
      WriteInitialValue(ids[i], rows_[entry.slot()]);
    }
    rows_.Prefetch(entry.slot(), row_floats());
    places[count] = i;
    slots[count++] = entry.slot();
  }
  if (count < ids.size()) {
    gradients_.resize(std::max<size_t>(gradients_.size(), count * width));
    for (size_t i = 0; i < count; ++i) {
      CopyRow(gradients + places[i] * width, width, &gradients_[i * width]);
    }
    gradients = gradients_.data();
  }
  if (optimizer_) return RunOptimizer(std::span(slots).first(count), gradients);
  for (size_t i = 0; i < count; ++i) CopyRow(gradients + i * width, width, rows_[slots[i]]);
}

void RowTable::RunOptimizer(std::span<const uint32_t> slots, const float* gradients) {
  const int64_t width = spec_.width;
  const int64_t size = std::ssize(slots) * width;
  if (size == 0) return;
  gathered_.resize(std::max<size_t>(gathered_.size(), size * state_.runs));
  const auto for_each_run = [&](const auto& visit) {
    float* gathered = gathered_.data();
    for (int64_t run = 0; run < state_.runs; ++run) {
      for (const uint32_t slot : slots) {
        visit(rows_[slot] + run * width, gathered);
        gathered += width;
      }
    }
  };
  for_each_run([width](const float* kept, float* gathered) { CopyRow(kept, width, gathered); });
  const WeightUpdate update{.weight = gathered_.data(),
                            .gradient = gradients,
                            .states = gathered_.data() + size,
                            .size = size,
                            .step = state_.steps,
                            .lr_mult = spec_.lr_mult,
                            .wd_mult = spec_.wd_mult};
  optimizer_->Update({}, std::span(&update, 1));
  for_each_run([width](float* kept, const float* gathered) { CopyRow(gathered, width, kept); });
}

void RowTable::Reset(const TableState& state) {
  Evict(std::numeric_limits<int64_t>::max());
  state_ = {.clock = state.clock, .steps = state.steps, .runs = state_.runs};
}

void RowTable::Write(std::span<const std::byte> records, int64_t runs) {
  Require(runs <= state_.runs, "the rows for table '", spec_.name, "' have ", runs - 1,
          " optimizer states, but its optimizer has ", state_.runs - 1);
  while (!records.empty()) {
    const Record record = TakeRecord(records, spec_.width * runs);
    const auto [id, stamp, sightings] = record.header;
    if (stamp < state_.horizon) continue;
    RowEntry& entry = FindOrAdd(id);
    if (stamp < entry.stamp || (entry.is_row() && sightings > 0)) continue;
    entry.stamp = stamp;
    if (sightings > 0) {
      entry.SetSightings(std::min<int64_t>(sightings, kMaxAdmitAfter));
      continue;
    }
    if (!entry.is_row()) Admit(entry);
    std::memcpy(rows_[entry.slot()], record.floats().data(), record.floats().size());
  }
  KeepToBudget();
}

std::vector<uint64_t> RowTable::ListIds(int part, int64_t least_stamp) const {
  std::vector<uint64_t> ids;
  index_->parts.at(part).ForEach([&](uint64_t id, const RowEntry& entry) {
    if (entry.stamp >= least_stamp) ids.push_back(id);
  });
  std::ranges::sort(ids);
  return ids;
}

void RowTable::AppendRecord(uint64_t id, int64_t runs, std::vector<std::byte>& records) const {
  const RowEntry* entry = Find(id);
  if (entry == nullptr) return;
  const auto sightings = static_cast<uint32_t>(entry->is_row() ? 0 : entry->sightings());
  AppendBytes(records, RecordHeader{id, entry->stamp, sightings});
  if (!entry->is_row()) return;
  const auto floats = std::as_bytes(std::span(rows_[entry->slot()], spec_.width * runs));
  records.insert(records.end(), floats.begin(), floats.end());
}

int64_t RowTable::used_bytes() const {
  return state_.rows * row_bytes() + (state_.rows + state_.candidates) * kIndexBytes;
}

void RowTable::KeepToBudget() {
  while (spec_.budget_bytes > 0 && used_bytes() > spec_.budget_bytes) {
    Require(spec_.evict && state_.horizon < state_.clock, "table '", spec_.name, "' has ",
            state_.rows, " rows in ", FormatBytes(used_bytes()),
            " on one server, which is past its budget of ", FormatBytes(spec_.budget_bytes),
            spec_.evict ? ", and none of them is stale; raise the budget, or add servers"
                        : "; raise the budget, add servers, or let it evict");
    const double share = 1 - kShareKept * static_cast<double>(spec_.budget_bytes) /
                                 static_cast<double>(used_bytes());
    Evict(std::clamp(ChooseHorizon(share), state_.horizon + 1, state_.clock));
  }
}

// The least one that frees `share` of the bytes in a sample. That is of whole parts, and so the
// same in every run.
int64_t RowTable::ChooseHorizon(double share) const {
  std::vector<std::pair<int64_t, int64_t>> sample;
  int64_t total = 0;
  for (const RowMap& part : index_->parts) {
    if (sample.size() >= kEvictionSample) break;
    part.ForEach([&](uint64_t /*id*/, const RowEntry& entry) {
      total +=
          sample.emplace_back(entry.stamp, kIndexBytes + (entry.is_row() ? row_bytes() : 0)).second;
    });
  }
  std::ranges::sort(sample);
  auto left = static_cast<int64_t>(share * static_cast<double>(total));
  for (const auto& [stamp, bytes] : sample) {
    left -= bytes;
    if (left <= 0) return stamp + 1;
  }
  return state_.clock;
}

void RowTable::Evict(int64_t horizon) {
  state_.horizon = horizon;
  for (RowMap& part : index_->parts) {
    part.EraseIf([&](const RowEntry& entry) {
      if (entry.stamp >= horizon) return false;
      if (entry.is_row()) free_slots_.push_back(entry.slot());
      --(entry.is_row() ? state_.rows : state_.candidates);
      return true;
    });
  }
}

}  // namespace shoal::protocol
