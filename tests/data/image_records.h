#pragma once

#include <string>
#include <vector>

#include "data/recordio.h"
#include "support/pictures.h"

namespace shoal::test {

inline ImageRecord RecordOf(uint64_t id, const std::vector<float>& labels,
                            const std::string& image) {
  return {id, labels, {BytesOf(image).begin(), BytesOf(image).end()}};
}

// Writes a.rec and a.idx, and returns the path of the first.
inline std::string PackRecords(const ScratchFolder& folder,
                               const std::vector<ImageRecord>& records) {
  RecordWriter writer(folder / "a.rec", folder / "a.idx");
  for (const ImageRecord& record : records) writer.Write(record);
  writer.Commit();
  return folder / "a.rec";
}

}  // namespace shoal::test
