#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include <shoal/engine/error.h>

#include "net/messages.h"

// The payloads of the operations on tables. Functions that read one throw if it is malformed.
namespace shoal::protocol {

// Each server keeps a table in so many parts, and a scan walks through one of them.
constexpr int kTableParts = 64;
// Of a row's floats: its value, and each of its optimizer's states.
constexpr int kMaxRowRuns = 8;

// One server's share of a table.
struct TableState {
  int64_t clock = 0;    // Counts the pushes that have taken effect.
  int64_t steps = 0;    // Those since SetOptimizer.
  int64_t horizon = 0;  // All with an earlier stamp has been evicted.
  int64_t rows = 0;
  int64_t candidates = 0;  // Ids that have been seen, and not yet admitted.
  int64_t runs = 1;
};

// It is answered with the TableState, and then records in the order of their ids.
struct ScanRequest {
  int64_t part = -1;  // If negative, only the state is wanted.
  int64_t least_stamp = 0;
  int64_t runs = 1;   // How many of each row's are wanted.
  int64_t first = 0;  // How many records have come so far. None come after the last.
};

// A record is this, and then for a row its runs.
struct RecordHeader {
  bool is_row() const { return sightings == 0; }

  uint64_t id = 0;
  uint32_t stamp = 0;      // The clock at its last change.
  uint32_t sightings = 0;  // Of a candidate.
};

struct Record {
  RecordHeader header;
  std::span<const std::byte> bytes;  // With the header, and not aligned.

  std::span<const std::byte> floats() const { return bytes.subspan(sizeof(RecordHeader)); }
};

template <class T>
void AppendBytes(std::vector<std::byte>& bytes, const T& value) {
  const auto added = std::as_bytes(std::span(&value, 1));
  bytes.insert(bytes.end(), added.begin(), added.end());
}

template <class T>
Payload PayloadWith(const T& value) {
  return Payload::CopyOf(std::as_bytes(std::span(&value, 1)));
}

// Takes a T off the front of `bytes`.
template <class T>
T TakeFront(std::span<const std::byte>& bytes) {
  Require(bytes.size() >= sizeof(T), "a message about rows is cut off");
  T value;
  std::memcpy(&value, bytes.data(), sizeof(T));
  bytes = bytes.subspan(sizeof(T));
  return value;
}

inline Record TakeRecord(std::span<const std::byte>& bytes, int64_t row_floats) {
  const std::span<const std::byte> all = bytes;
  const auto header = TakeFront<RecordHeader>(bytes);
  const size_t rest = header.is_row() ? row_floats * sizeof(float) : 0;
  Require(bytes.size() >= rest, "the record of row ", header.id, " is cut off");
  bytes = bytes.subspan(rest);
  return {header, all.first(sizeof(header) + rest)};
}

// A payload of ids, and then of `width` floats for each.
struct RowsView {
  RowsView(const Payload& payload, int64_t width) {
    const auto row_bytes = static_cast<int64_t>(sizeof(uint64_t) + width * sizeof(float));
    Require(payload.size() % row_bytes == 0, "a message of ", payload.size(),
            " bytes cannot hold rows of ", row_bytes);
    ids = {reinterpret_cast<const uint64_t*>(payload.bytes.data()),
           static_cast<size_t>(payload.size() / row_bytes)};
    values = reinterpret_cast<const float*>(ids.data() + ids.size());
  }

  std::span<const uint64_t> ids;
  const float* values;
};

// How many rows of so many bytes go into one message.
inline int64_t RowsPerMessage(const Tuning& tuning, int64_t row_bytes) {
  return std::max<int64_t>(1, tuning.chunk_bytes / row_bytes);
}

}  // namespace shoal::protocol
