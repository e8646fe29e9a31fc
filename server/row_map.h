#pragma once

#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "net/row_hash.h"
#include "server/huge_pages.h"

namespace shoal::protocol {

// What a table knows of an id: its row's slot, or else how often it has been pushed.
struct RowEntry {
  static constexpr uint32_t kMaxSlots = std::numeric_limits<int32_t>::max();

  bool is_row() const { return place >= 0; }
  uint32_t slot() const { return place; }
  int64_t sightings() const { return -1 - place; }
  void SetSightings(int64_t count) { place = static_cast<int32_t>(-1 - count); }

  int32_t place = -1;
  uint32_t stamp = 0;
};

// A hash map from ids to entries, with linear probing. Most lookups read one cache line, where
// Abseil's map reads two that lie on different pages.
class RowMap {
 public:
  [[gnu::always_inline]] void Prefetch(uint64_t id) const {
    __builtin_prefetch(&cells_[HomeOf(id)]);
  }

  const RowEntry* Find(uint64_t id) const {
    const Cell& cell = cells_[PlaceOf(id)];
    return cell.is_vacant() ? nullptr : &cell.entry;
  }

  // Also says whether the entry is new. It stays in place until the next is added or erased.
  std::pair<RowEntry&, bool> FindOrAdd(uint64_t id) {
    Cell* cell = &cells_[PlaceOf(id)];
    if (!cell->is_vacant()) return {cell->entry, false};
    if ((size_ + 1) * 8 > cells_.size() * 7) {
      Grow();
      cell = &cells_[PlaceOf(id)];
    }
    ++size_;
    *cell = {id, RowEntry()};
    return {cell->entry, true};
  }

  // Calls visit(id, entry) for each.
  template <class Visit>
  void ForEach(const Visit& visit) const {
    for (const Cell& cell : cells_) {
      if (!cell.is_vacant()) visit(cell.id, cell.entry);
    }
  }

  // Calls erases(entry) once for each.
  template <class Predicate>
  void EraseIf(const Predicate& erases) {
    // No search passes a vacant cell. So from there on, what is put back can only move backwards.
    size_t start = 0;
    while (!cells_[start].is_vacant()) ++start;
    for (size_t i = 1; i < cells_.size(); ++i) {
      Cell& place = cells_[Wrap(start + i)];
      if (place.is_vacant()) continue;
      const Cell cell = std::exchange(place, Cell());
      if (erases(cell.entry)) {
        --size_;
      } else {
        cells_[PlaceOf(cell.id)] = cell;
      }
    }
    // A row_sparse key may be emptied in every step, and must not walk through its largest size.
    if (size_ == 0) cells_ = Cells(1);
  }

 private:
  // Any id may occur, but not so many sightings.
  static constexpr int32_t kVacant = std::numeric_limits<int32_t>::min();
  static_assert(-1 - kMaxAdmitAfter > kVacant);

  struct Cell {
    bool is_vacant() const { return entry.place == kVacant; }

    uint64_t id = 0;
    RowEntry entry = {.place = kVacant};
  };
  using Cells = std::vector<Cell, HugePageAllocator<Cell>>;

  size_t Wrap(size_t place) const { return place & (cells_.size() - 1); }
  size_t HomeOf(uint64_t id) const { return Wrap(HashOfId()(id)); }

  // Of the id, or of the vacant cell that it would take.
  size_t PlaceOf(uint64_t id) const {
    size_t place = HomeOf(id);
    while (cells_[place].id != id && !cells_[place].is_vacant()) place = Wrap(place + 1);
    return place;
  }

  void Grow() {
    const Cells old = std::exchange(cells_, Cells(2 * cells_.size()));
    for (const Cell& cell : old) {
      if (!cell.is_vacant()) cells_[PlaceOf(cell.id)] = cell;
    }
  }

  Cells cells_ = Cells(1);  // A power of two, of which an eighth or more are vacant.
  size_t size_ = 0;
};

}  // namespace shoal::protocol
