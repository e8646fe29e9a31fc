// libFuzzer's target: file_fuzzer CORPUS_FOLDER. An input's first byte picks one of the parsers
// that we wrote, and the rest is the file. A parser may throw Error, and nothing else.

#include <glog/logging.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string_view>

#include <shoal/engine/error.h>
#include <shoal/graph/symbol.h>

#include "data/click_dataset.h"
#include "data/image_list.h"
#include "data/params_file.h"
#include "data/recordio.h"
#include "data/table.h"
#include "worker/table_file.h"

namespace shoal {
namespace {

using namespace std::string_literals;

// Larger arrays are no fault, if they are sparse or gzipped, but would slow the search.
constexpr int64_t kMaxReadValues = 1 << 16;

enum Parser : char {
  kTable,
  kWeights,
  kSymbol,
  kRecords,
  kRecordIndex,
  kImageList,
  kClicks,
  kRowFile,
  kParsers
};

std::filesystem::path AsFile(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  CHECK(ftruncate(descriptor, 0) == 0);
  CHECK(pwrite(descriptor, bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return StrCat("/proc/self/fd/", descriptor);
}

void ReadTable(std::string_view bytes) {
  const std::shared_ptr<const Table> table = OpenTable(AsFile(bytes));
  if (table->shape().size() == 0 || table->shape().size() > kMaxReadValues) return;
  std::vector<float> values(table->row_shape().size());
  for (int64_t row = 0; row < table->rows(); ++row) {
    // What opened must be readable to its end.
    try {
      table->ReadRow(row, DType::kFloat32, std::as_writable_bytes(std::span(values)).data());
    } catch (const Error& error) {
      LOG(FATAL) << error.what();
    }
  }
}

void ReadWeights(std::string_view bytes) {
  for (const StoredArray& array : ListStoredArrays("input", std::as_bytes(std::span(bytes)))) {
    if (array.shape.ndim() == 0 || array.shape.size() > kMaxReadValues) continue;
    std::vector<std::byte> elements(array.shape.size() * sizeof(float));
    array.Read(DType::kFloat32, elements.data());
  }
}

void ReadSymbol(std::string_view bytes) {
  const Symbol symbol = Symbol::FromJson(std::string(bytes));
  symbol.ToJson();
  symbol.InferShape({{"data", {2, 3, 8, 8}}});
}

void ReadRecords(std::string_view bytes) {
  const RecordFile file(AsFile(bytes));
  ImageRecord record;
  for (int64_t i = 0; i < file.size(); ++i) {
    file.ReadLabels(i, record);
    file.Read(i, record);
  }
}

void ReadClicks(std::string_view bytes) {
  const bool has_columns = bytes.find('\t') != bytes.npos;
  const ClickDataset clicks(AsFile(bytes),
                            {.numbers = has_columns ? std::optional(1) : std::nullopt});
  CHECK(clicks.size() > 0);
}

void ReadRowFile(std::string_view bytes) {
  const TableFile table(AsFile(bytes));
  std::vector<float> row(protocol::kMaxRowWidth);
  for (int64_t i = 0; i < table.size(); ++i) table.LookUp(std::vector{table.id(i)}, row.data());
}

void Fuzz(std::string_view input) {
  if (input.empty()) return;
  const std::string_view bytes = input.substr(1);
  try {
    // clang-format off
    switch (static_cast<unsigned char>(input[0]) % kParsers) {
      case kTable: ReadTable(bytes); break;
      case kWeights: ReadWeights(bytes); break;
      case kSymbol: ReadSymbol(bytes); break;
      case kRecords: ReadRecords(bytes); break;
      case kRecordIndex: ParseRecordIndex(bytes, "input"); break;
      case kClicks: ReadClicks(bytes); break;
      case kRowFile: ReadRowFile(bytes); break;
      default: ImageList::Parse(bytes, "input"); break;
    }
    // clang-format on
  } catch (const Error& error) {
    CHECK(*error.what() != '\0');
  }
}

template <class... Numbers>
std::string Bytes(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof(numbers)) + ...);
}

std::string Params(const std::string& array) {
  return Bytes(0x112L, 0L, 1L) + array + Bytes(1L, 5L) + "arg:w";
}

std::string Network(const std::string& attributes) {
  return R"json({"nodes":[{"op":"null","name":"data","inputs":[]},{"op":"null","name":"w","inputs":[]},
{"op":"Convolution","name":"c",")json" +
         attributes + R"json(":{"kernel":"(3,3)","num_filter":"4","no_bias":"True","pad":"(1,1)"},
"inputs":[[0,0],[1,0,0]]},{"op":"Pooling","name":"p","attrs":{"kernel":"(2,2)","stride":"(2,2)"},
"inputs":[[2,0]]},{"op":"Reshape","name":"r","attrs":{"shape":"(0,-3,-1)"},"inputs":[[3,0]]}],
"arg_nodes":[0,1],"heads":[[4,0]],"attrs":{"mxnet_version":["int",10901]}})json";
}

std::vector<std::pair<Parser, std::string>> Seeds() {
  const std::string npy = "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2), }\n";
  const std::string tensors = R"({"w":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]}})";
  const std::string values = Bytes(1.0F, 2.0F);
  const uint32_t record = 0xCED7230A;
  return {
      {kTable, "Title\r\n,label,\"x\"\r\n0,1,2.5\r\n\r\n1,-3,\"1,234\"\r\n"},
      {kTable, "\xEF\xBB\xBF# a b\n1;2,5\n3;1.234\n"},
      {kTable, "\0\0\x0B\2\0\0\0\1\0\0\0\2abcd"s},
      {kTable, "\x93NUMPY\1\0"s + Bytes(static_cast<uint16_t>(npy.size())) + npy + values},
      {kWeights, Params(Bytes(0xF993FAC9, 0, 1, 2L, 1, 0, 0) + values)},
      {kWeights, Params(Bytes(0xF993FACA, 0, 1, 2L, 1, 0, 0) + values)},
      {kWeights, Params(Bytes(1, 2, 1, 0, 0) + values)},
      {kWeights,
       Params(Bytes(0xF993FAC9, 1, 2, 1L, 2L, 2, 3L, 2L, 1, 0, 0, 6, 1, 1L) + values + Bytes(1L))},
      {kWeights, Params(Bytes(0xF993FAC9, 2, 1, 2L, 2, 1L, 3L, 1, 0, 0, 6, 1, 2L, 6, 1, 2L) +
                        values + Bytes(0L, 2L, 0L, 2L))},
      {kWeights, Bytes(tensors.size()) + tensors + values},
      {kSymbol, Network("attrs")},
      {kSymbol, Network("param")},
      {kRecords, Bytes(record, 36, 2, 0.0F, 7L, 0L) + values + "jpeg"},
      {kRecords, Bytes(record, 1U << 29U | 24U, 0, 1.0F, 7L, 0L, record, 3U << 29U | 4U) + "jpeg"},
      {kClicks, "Title\r\n+1 qid:3 1:0.5 18446744073709551615:1 # note\r\n\r\n-1 2:1e3 \n"},
      {kClicks, "label\tI1\tC1\n1\t-3\t\"a b\"\n0\t\t\n"},
      {kRowFile,
       "\1shoaltb" + Bytes(2L, 7L) + values + Bytes(1L) + std::string(size_t{63} * 8, '\0')},
      {kRecordIndex, "0\t0\r\n1\t44\n"},
      {kImageList, "0\t1.000000\t2\ta/b c.jpg\r\n1\t0\t3\td.png\n"},
  };
}

}  // namespace
}  // namespace shoal

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::filesystem::path last = (*argv)[*argc - 1];
  if (!is_directory(last)) return 0;
  int number = 0;
  for (const auto& [parser, bytes] : shoal::Seeds()) {
    std::ofstream(last / shoal::StrCat("seed", number++)) << static_cast<char>(parser) << bytes;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  shoal::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
