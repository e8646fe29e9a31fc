#pragma once

#include <string>
#include <vector>

#include <shoal/engine/error.h>

#include "bindings/batch_iterator.h"
#include "data/sharding.h"
#include "ops/settings.h"

namespace shoal::capi {

// One of MXNet's data iterators.
struct IteratorKind {
  std::string name;
  std::string help;
  std::vector<SettingInfo> settings;
  BatchIterator (*create)(const Attributes& settings) = nullptr;
};

IteratorKind MnistIterator();
IteratorKind CsvIterator();
IteratorKind ImageRecordIterator();
IteratorKind LibSvmIterator();

// `Params` has Describe, as for Settings, and `BatchIterator Open() const`.
template <class Params>
IteratorKind MakeIteratorKind(std::string name, std::string help) {
  return {std::move(name), std::move(help), Settings::List(Params()), [](const Attributes& given) {
            Params params;
            Settings::Read(given, params);
            return params.Open();
          }};
}

// The part of the samples that one worker reads.
struct Shard {
  int64_t num_parts = 1;
  int64_t part_index = 0;

  void Describe(Settings& settings) {
    settings.Optional("num_parts", num_parts, "Into how many parts the samples are cut");
    settings.Optional("part_index", part_index, "The part to read, from 0");
  }

  Range Of(int64_t size) const {
    Require(0 <= part_index && part_index < num_parts, "part_index is ", part_index,
            " and num_parts is ", num_parts, "; expected 0 <= part_index < num_parts");
    const double share = static_cast<double>(size) / static_cast<double>(num_parts);
    const auto start = [&](int64_t part) {
      return part == num_parts ? size : static_cast<int64_t>(share * static_cast<double>(part));
    };
    return {start(part_index), start(part_index + 1)};
  }
};

}  // namespace shoal::capi
