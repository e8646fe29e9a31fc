#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "net/rows.h"
#include "ops/optimizer.h"
#include "server/row_slabs.h"

namespace shoal::protocol {

struct RowEntry;

// One server's share of a table: a hash map from ids to slots, and the slots' rows and optimizer
// states in slabs. No result depends on the order within the map.
class RowTable {
 public:
  // `optimizer` may be null.
  RowTable(TableSpec spec, std::shared_ptr<const Optimizer> optimizer);
  RowTable(const RowTable&) = delete;
  RowTable& operator=(const RowTable&) = delete;
  ~RowTable();

  const TableSpec& spec() const { return spec_; }
  const TableState& state() const { return state_; }

  void UseOptimizer(std::shared_ptr<const Optimizer> optimizer, bool afresh);

  // Changes nothing. An id without a row gives zeros, but unless `peeks`, one that its next push
  // would admit gives the value that it would start with.
  void Read(std::span<const uint64_t> ids, bool peeks, float* values) const;
  // One step, for distinct ids. Throws if the table outgrows its budget and may not evict.
  void Update(std::span<const uint64_t> ids, const float* gradients);

  // Empties it, and sets its clock and its steps.
  void Reset(const TableState& state);
  // Of two records of one id, that with the later stamp stays. Missing runs are zero.
  void Write(std::span<const std::byte> records, int64_t runs);
  // Rising.
  std::vector<uint64_t> ListIds(int part, int64_t least_stamp) const;
  // Passes over an id that is not there.
  void AppendRecord(uint64_t id, int64_t runs, std::vector<std::byte>& records) const;

 private:
  struct Index;

  const RowEntry* Find(uint64_t id) const;
  void Prefetch(std::span<const uint64_t> ids) const;
  RowEntry& FindOrAdd(uint64_t id);
  void Admit(RowEntry& entry);
  void WriteInitialValue(uint64_t id, float* value) const;
  void UpdateBlock(std::span<const uint64_t> ids, const float* gradients);
  void RunOptimizer(std::span<const uint32_t> slots, const float* gradients);

  int64_t row_floats() const { return spec_.width * state_.runs; }
  int64_t row_bytes() const { return row_floats() * int64_t{sizeof(float)}; }
  int64_t used_bytes() const;
  void KeepToBudget();
  int64_t ChooseHorizon(double share) const;
  void Evict(int64_t horizon);

  TableSpec spec_;
  uint64_t seed_;
  std::shared_ptr<const Optimizer> optimizer_;
  TableState state_;
  std::unique_ptr<Index> index_;
  RowSlabs rows_;  // Each with its states behind it, so that an update touches one page.
  uint32_t num_slots_ = 0;
  std::vector<uint32_t> free_slots_;
  std::vector<float> gathered_;   // A block's values and states, as the optimizer wants them.
  std::vector<float> gradients_;  // Of a block's admitted ids, if it has others.
};

}  // namespace shoal::protocol
