#include <sys/resource.h>
#include <sys/stat.h>
#include <zlib.h>

#include <cmath>
#include <csignal>
#include <numeric>
#include <random>

#include <shoal/data/npy.h>
#include <shoal/data/params.h>

#include "data/atomic_file.h"
#include "data/convert.h"
#include "data/idx.h"
#include "data/mapped_file.h"
#include "data/params_file.h"
#include "engine/dtype_code.h"
#include "support/expect.h"
#include "support/scratch.h"

namespace shoal {
namespace {

using namespace std::string_literals;
using test::FailsWith;
using testing::ElementsAre;

template <class... Numbers>
std::string Bytes(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof(numbers)) + ...);
}

std::string BytesOf(const NDArray& array) {
  array.WaitToRead();
  return {reinterpret_cast<const char*>(array.bytes()), static_cast<size_t>(array.size_bytes())};
}

NDArray RandomArray(std::mt19937& random, DType dtype) {
  std::vector<int64_t> dims(1 + random() % 4);
  for (int64_t& dim : dims) dim = random() % 5;
  NDArray array(Shape(dims), Context::Cpu(), dtype);
  for (int64_t i = 0; i < array.size_bytes(); ++i) array.bytes()[i] = std::byte(random());
  return array;
}

void ExpectSame(const NDArray& actual, const NDArray& expected) {
  EXPECT_EQ(actual.shape(), expected.shape());
  EXPECT_EQ(actual.dtype(), expected.dtype());
  EXPECT_EQ(BytesOf(actual), BytesOf(expected));
}

class Files : public testing::Test {
 protected:
  // Every prefix is refused with an offset, and no single damaged byte does worse than throw.
  template <class Loader>
  void ExpectDamageIsSurvived(const std::string& whole, const Loader& load) {
    load(folder_.Write("whole", whole));
    for (size_t length = 0; length < whole.size(); ++length) {
      const std::string path = folder_.Write("cut", whole.substr(0, length));
      EXPECT_THAT([&] { load(path); }, FailsWith(path, "byte ")) << length;
      for (const char byte : {'\0', '\x7f', '\xff'}) {
        std::string damaged = whole;
        damaged[length] = byte;
        try {
          load(folder_.Write("damaged", damaged));
        } catch (const Error& error) {
          EXPECT_THAT(error.what(), testing::HasSubstr("damaged\", byte "));
        }
      }
    }
  }

  test::ScratchFolder folder_;
};

class Params : public Files {
 protected:
  std::vector<NamedArray> LoadOne(const std::string& array) {
    return LoadParams(folder_.Write("one", Bytes(0x112L, 0L, 1L) + array + Bytes(0L)));
  }
};

TEST_F(Params, RandomArraysOfEveryTypeComeBackUnchanged) {
  std::mt19937 random(1);
  for (int round = 0; round < 10; ++round) {
    std::vector<NamedArray> arrays;
    for (int code = 0; code <= 12; ++code) {
      arrays.push_back({round % 2 == 0 ? "" : StrCat("arg:\xc3\xa9", code),
                        RandomArray(random, DTypeFromCode(code))});
    }
    SaveParams(folder_ / "p", arrays);
    const std::vector<NamedArray> loaded = LoadParams(folder_ / "p");
    ASSERT_EQ(loaded.size(), arrays.size());
    for (size_t i = 0; i < arrays.size(); ++i) {
      EXPECT_EQ(loaded[i].name, arrays[i].name);
      ExpectSame(loaded[i].array, arrays[i].array);
    }
  }
}

TEST_F(Params, EveryDenseHeaderIsRead) {
  const std::string rest = Bytes(2, 3, 0, 1.5F, -2.0F);  // Saved from gpu(3).
  for (const std::string& header :
       {Bytes(2, 1, 2), Bytes(0xF993FAC8, 2, 1L, 2L), Bytes(0xF993FAC9, 0, 2, 1L, 2L),
        Bytes(0xF993FACA, 0, 2, 1L, 2L)}) {
    const NDArray array = LoadOne(header + rest).at(0).array;
    EXPECT_EQ(array.shape(), Shape({1, 2}));
    EXPECT_EQ(array.ctx(), Context::Cpu());
    EXPECT_THAT(array.ToVector(), ElementsAre(1.5F, -2.0F));
  }
  EXPECT_THAT(LoadOne(Bytes(0xF993FACA, 0, 0, 1, 0, 0, 7.0F)).at(0).array.ToVector(),
              ElementsAre(7));
  for (const std::string& null : {Bytes(0), Bytes(0xF993FAC8, 0), Bytes(0xF993FAC9, 0, 0),
                                  Bytes(0xF993FACA, 0, -1), Bytes(0xF993FACA, 0, 1, -1L)}) {
    EXPECT_TRUE(LoadOne(null).at(0).array.is_null());
  }
}

TEST_F(Params, ImpossibleFieldsAreRefusedWithTheirOffset) {
  EXPECT_THAT([&] { LoadOne(Bytes(0xF993FAC9, 3)); }, FailsWith("byte 28", "storage type 3"));
  EXPECT_THAT([&] { LoadOne(Bytes(0xF993FAC9, 0, 1, 1L << 50, 1, 0, 0)); },
              FailsWith("byte 56", "cut off"));
  EXPECT_THAT([&] { LoadOne(Bytes(0xF993FAC9, 0, 1, 1L, 1, 0, 99)); }, FailsWith("byte 52", "99"));
  EXPECT_THAT([&] { LoadParams(folder_.Write("many", Bytes(0x112L, 0L, 1L << 60))); },
              FailsWith("byte 16", "cannot fit"));
  EXPECT_THAT([&] { LoadParams(folder_ / "absent"); }, FailsWith("absent", "No such file"));
  EXPECT_THAT([&] { LoadParams(folder_.path()); }, FailsWith("a folder"));
}

TEST_F(Params, DamageAtAnyByteIsSurvived) {
  const NDArray array({2, 3});
  array.SetZero();
  SaveParams(folder_ / "p", {{"arg:w", array}, {"null", {}}, {"aux:m", array}});
  ExpectDamageIsSurvived(folder_.Read("p"), [](const std::string& path) { LoadParams(path); });
}

// Both are [[0, 0], [1.5, -2], [0, 0]].
std::string RowSparse(int64_t row = 1, int64_t rows = 3) {
  return Bytes(0xF993FAC9, 1, 2, 1L, 2L, 2, rows, 2L, 1, 0, 0, 6, 1, 1L, 1.5F, -2.0F, row);
}
std::string Csr(int64_t offset = 2, int64_t column = 1) {
  return Bytes(0xF993FAC9, 2, 1, 2L, 2, 3L, 2L, 1, 0, 0, 6, 1, 4L, 6, 1, 2L, 1.5F, -2.0F) +
         Bytes(0L, 0L, offset, 2L, 0L, column);
}

TEST_F(Params, SparseArraysStaySparse) {
  for (const std::string& array : {RowSparse(), Csr()}) {
    EXPECT_THAT(LoadOne(array).at(0).array.ToVector(), ElementsAre(0, 0, 1.5, -2, 0, 0));
    const std::string whole = Bytes(0x112L, 0L, 1L) + array + Bytes(0L);
    SaveParams(folder_ / "again", LoadOne(array));
    EXPECT_EQ(folder_.Read("again"), whole);
    ExpectDamageIsSurvived(whole, [](const std::string& path) { LoadParams(path); });
    ExpectDamageIsSurvived(whole,
                           [](const std::string& path) { ListStoredArrays(MappedFile(path)); });
  }
  EXPECT_THAT([&] { LoadOne(RowSparse(3)); }, FailsWith("byte 108", "index 3"));
  EXPECT_EQ(LoadOne(RowSparse(1, 1L << 40)).at(0).array.shape(), Shape({1L << 40, 2}));
  const MappedFile huge(
      folder_.Write("huge", Bytes(0x112L, 0L, 1L) + RowSparse(1, 1L << 40) + Bytes(0L)));
  EXPECT_THAT([&] { ListStoredArrays(huge); }, FailsWith("byte ", "limit of 16"));
  EXPECT_THAT([&] { LoadOne(Csr(3)); }, FailsWith("byte 116", "4 offsets that rise from 0 to 2"));
  EXPECT_THAT([&] { LoadOne(Csr(2, 0)); }, FailsWith("byte 148", "row 1 do not"));
  EXPECT_THAT([&] { LoadOne(Csr(2, 2)); }, FailsWith("byte 148", "index 2"));
}

TEST_F(Params, OtherKindsOfFileAreNamed) {
  const auto parse = [](const std::string& bytes) {
    return [bytes] { ParseParams(std::as_bytes(std::span(bytes))); };
  };
  EXPECT_THAT(parse("PK\3\4 and so on"), FailsWith("byte 0", "zip archive"));
  EXPECT_THAT(parse("version https://git-lfs"), FailsWith("byte 0", "Git LFS"));
  EXPECT_THAT(parse(Bytes(0x112L, 0L, 2L << 20) + std::string(8 << 20, '\0')),
              FailsWith("byte 16", "past the limit"));
}

std::string Safetensors(const std::string& header, const std::string& elements) {
  return Bytes(header.size()) + header + elements;
}

TEST_F(Params, SafetensorsAreToldByTheirBytes) {
  std::string header = R"({"b": {"dtype": "I16", "shape": [], "data_offsets": [8, 10]},
      "__metadata__": {"format": "pt"},
      "a": {"dtype": "F32", "shape": [1, 2], "data_offsets": [0, 8]}})";
  header.resize(0x112, ' ');  // The file then starts as a .params file does.
  const std::string whole = Safetensors(header, Bytes(1.5F, -2.0F, int16_t{7}));
  const std::vector<NamedArray> arrays = ParseParams(std::as_bytes(std::span(whole)));
  ASSERT_EQ(arrays.size(), 2);
  EXPECT_EQ(arrays[0].name, "a");
  EXPECT_THAT(arrays[0].array.ToVector(), ElementsAre(1.5F, -2.0F));
  EXPECT_THAT(arrays[1].array.ToVector<int16_t>(), ElementsAre(7));
  ExpectDamageIsSurvived(whole, [](const std::string& path) { LoadParams(path); });
}

TEST_F(Params, SafetensorsThatContradictThemselvesAreRefused) {
  const auto load = [this](const std::string& entry, size_t bytes = 4) {
    const std::string file = Safetensors(R"({"w": {)" + entry + "}}", std::string(bytes, '\0'));
    return [this, file] { LoadParams(folder_.Write("w", file)); };
  };
  const std::string floats = R"("dtype": "F32", )";
  EXPECT_THAT(load(floats + R"("shape": [2], "data_offsets": [0, 4])"),
              FailsWith("'w'", "8 bytes"));
  EXPECT_THAT(load(floats + R"("shape": [-1], "data_offsets": [0, 4])"), FailsWith("'w'", "shape"));
  EXPECT_THAT(load(floats + R"("shape": [1], "data_offsets": [4, 8])", 8), FailsWith("start at 4"));
  EXPECT_THAT(load(floats + R"("shape": [1], "data_offsets": [0, 4])", 6),
              FailsWith("byte 73", "2 bytes follow"));
  EXPECT_THAT(load(floats + R"("shape": [1000000000000], "data_offsets": [0, 4000000000000])"),
              FailsWith("'w'", "cut off"));
  EXPECT_THAT(load(R"("dtype": "F8_E4M3", "shape": [4], "data_offsets": [0, 4])"),
              FailsWith("no type F8_E4M3"));
  EXPECT_THAT(load(R"("shape" [1])"), FailsWith("byte 23", "not valid JSON"));
  EXPECT_THAT(load(R"("shape": )" + std::string(99, '[')), FailsWith("limit of 8 levels"));
  EXPECT_THAT([&] { LoadParams(folder_.Write("w", Bytes(1L << 40) + "{}")); },
              FailsWith("byte 0", "past the limit"));
}

TEST_F(Params, SafetensorsRefuseWhatTheyCannotHold) {
  const auto write = [this](const std::vector<ArrayInfo>& arrays) {
    return [this, arrays] { WriteArrays(folder_ / "w", ParamsFormat::kSafetensors, arrays, {}); };
  };
  EXPECT_THAT(write({{"a", {1}}, {"a", {1}}}), FailsWith("two arrays named 'a'"));
  EXPECT_THAT(write({{"a", {}}}), FailsWith("null array 'a'"));
  EXPECT_THAT(write({{"\xff", {1}}}), FailsWith("UTF-8"));
  EXPECT_THAT(folder_.List(), testing::IsEmpty());
}

TEST_F(Params, FilesOfEveryEraAreRead) {
  if (!exists(test::SharedData("models"))) GTEST_SKIP() << "no folder of real MXNet files";
  EXPECT_EQ(LoadParams(test::SharedData("models/mobileface_id_v1-0000.params")).size(), 187);
  EXPECT_EQ(LoadParams(test::SharedData("models/gluon_mnist_mlp-0000.params")).size(), 6);
  std::vector<float> range(128);
  std::iota(range.begin(), range.end(), 0);
  const std::vector<NamedArray> legacy = LoadParams(test::SharedData("models/legacy_ndarray.v0"));
  EXPECT_EQ(legacy.size(), 6);
  for (const NamedArray& entry : legacy) EXPECT_EQ(entry.array.ToVector(), range);
}

TEST_F(Params, SavingWhatMxnetSavedGivesItsBytes) {
  if (!exists(test::SharedData("models"))) GTEST_SKIP() << "no folder of real MXNet files";
  for (const char* name : {"models/lenet-0010.params", "models/cifar_resnet20_v1-0000.params"}) {
    SaveParams(folder_ / "copy", LoadParams(test::SharedData(name)));
    EXPECT_TRUE(folder_.Read("copy") == folder_.Read(absolute(test::SharedData(name)))) << name;
  }
}

class Npy : public Files {
 protected:
  std::string Write(const std::string& descr, const std::string& shape, const std::string& values,
                    bool fortran = false) {
    const std::string dict =
        StrCat("{'descr': ", descr, ", 'fortran_order': ", fortran ? "True" : "False",
               ", 'shape': ", shape, ", }\n");
    return folder_.Write(
        "a.npy", "\x93NUMPY\1\0"s + Bytes(static_cast<uint16_t>(dict.size())) + dict + values);
  }

  std::vector<float> Floats(const std::string& descr, const std::string& values) {
    return LoadNpy(Write(descr, "(2,)", values), DType::kFloat32).ToVector();
  }
};

TEST_F(Npy, RandomArraysOfEveryTypeComeBackUnchanged) {
  std::mt19937 random(2);
  for (int round = 0; round < 60; ++round) {
    const NDArray array = RandomArray(random, DTypeFromCode(round % 12));
    SaveNpy(folder_ / "a.npy", array);
    ExpectSame(LoadNpy(folder_ / "a.npy"), array);
    EXPECT_EQ((folder_.Read("a.npy").size() - array.size_bytes()) % 64, 0);
  }
}

TEST_F(Npy, TypesAndByteOrdersAreConverted) {
  EXPECT_THAT(Floats("'<f8'", Bytes(0.5, -3.0)), ElementsAre(0.5, -3));
  EXPECT_THAT(Floats("'<i8'", Bytes(7L, -1L)), ElementsAre(7, -1));
  EXPECT_THAT(Floats("'|u1'", "\xff\1"), ElementsAre(255, 1));
  EXPECT_THAT(Floats("'|i1'", "\xff\1"), ElementsAre(-1, 1));
  EXPECT_THAT(Floats("'|b1'", "\1\0"s), ElementsAre(1, 0));
  EXPECT_THAT(Floats("'>i2'", "\1\2\xff\xfe"), ElementsAre(258, -2));
  EXPECT_THAT(Floats("'>f4'", "\x3f\x80\0\0\xc0\0\0\0"s), ElementsAre(1, -2));
  EXPECT_THAT(Floats("'<f2'", "\x00\x3c\x00\xfc"s), ElementsAre(1, -INFINITY));
}

TEST_F(Npy, IntegersAreExactOrRefused) {
  const std::string big = Write("'<u8'", "()", Bytes((1UL << 62U) + 1));
  EXPECT_THAT(LoadNpy(big, DType::kInt64).ToVector<int64_t>(), ElementsAre((1L << 62) + 1));
  EXPECT_THAT([&] { LoadNpy(big, DType::kInt32); }, FailsWith("a.npy", "int32 cannot hold"));
  EXPECT_THAT([&] { LoadNpy(Write("'<f4'", "(1,)", Bytes(1.5F)), DType::kUint8); },
              FailsWith("1.5"));
}

TEST_F(Npy, FortranOrderIsTransposed) {
  std::string stored(24, '\0');
  for (int i = 0; i < 24; ++i)
    stored[i / 12 + 2 * (i / 4 % 3) + 6 * (i % 4)] = static_cast<char>(i);
  std::vector<uint8_t> range(24);
  std::iota(range.begin(), range.end(), 0);
  EXPECT_EQ(LoadNpy(Write("'|u1'", "(2L, 3L, 4L)", stored, true)).ToVector<uint8_t>(), range);
}

TEST_F(Npy, LaterVersionsAndOtherWritersAreRead) {
  const std::string dict = R"({"shape":(1,2),"fortran_order":False,"descr":"<f4"})";
  for (const char major : {'\2', '\3'}) {
    const std::string path = folder_.Write(
        "a.npy", "\x93NUMPY"s + Bytes(major, '\0', static_cast<uint32_t>(dict.size())) + dict +
                     Bytes(1.0F, 2.0F));
    EXPECT_THAT(LoadNpy(path).ToVector(), ElementsAre(1, 2));
  }
}

TEST_F(Npy, WhatIsNoArrayOfNumbersIsNamed) {
  EXPECT_THAT([&] { Floats("'|O'", ""); }, FailsWith("|O", "astype"));
  EXPECT_THAT([&] { Floats("[('a', '<f4')]", ""); }, FailsWith("records"));
  EXPECT_THAT([&] { LoadNpy(folder_.Write("z", "PK\3\4 and more")); }, FailsWith(".npz"));
  EXPECT_THAT([&] { LoadNpy(folder_.Write("t", "1,2,3\n4,5,6\n")); }, FailsWith("not a .npy"));
  EXPECT_THAT([&] { LoadNpy(Write("'<f4'", "(1000000000000, 8)", "")); }, FailsWith("cut off"));
}

TEST_F(Npy, DamageAtAnyByteIsSurvived) {
  Write("'<f4'", "(2, 1)", Bytes(1.0F, 2.0F));
  ExpectDamageIsSurvived(folder_.Read("a.npy"), [](const std::string& path) { LoadNpy(path); });
}

TEST(Convert, EveryFloat16MatchesItsDefinition) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const double expected =
        std::ldexp((bits & 0x3FF) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    const auto half = static_cast<uint16_t>(bits | 0x8000);
    float actual = 0;
    ConvertElements(DType::kFloat16, reinterpret_cast<const std::byte*>(&half), DType::kFloat32,
                    reinterpret_cast<std::byte*>(&actual), 1);
    ASSERT_EQ(actual, -expected) << bits;
  }
}

class Idx : public Files {
 protected:
  std::string Gzip(const std::string& bytes) {
    gzFile file = gzopen((folder_ / "z").c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return folder_.Read("z");
  }

  std::string plain_ = "\0\0\x08\2\0\0\0\2\0\0\0\3abcdef"s;
};

TEST_F(Idx, IsReadGzippedOrNot) {
  for (const std::string& bytes : {plain_, Gzip(plain_)}) {
    const IdxArray array = LoadIdx(folder_.Write("a", bytes));
    EXPECT_EQ(array.shape, Shape({2, 3}));
    EXPECT_THAT(array.values, ElementsAre('a', 'b', 'c', 'd', 'e', 'f'));
    ExpectDamageIsSurvived(bytes, [](const std::string& path) { LoadIdx(path); });
  }
}

TEST_F(Idx, WrongSizesAndChecksumsAreRefused) {
  const std::string huge = "\0\0\x08\2\0\0\0\2\xff\xff\xff\xff"s;
  EXPECT_THAT([&] { LoadIdx(folder_.Write("a", Gzip(huge))); }, FailsWith("byte 8", "4294967295"));
  EXPECT_THAT([&] { LoadIdx(folder_.Write("a", plain_ + "g")); }, FailsWith("byte 18", "more"));
  std::string zipped = Gzip(plain_);
  zipped[zipped.size() - 8] ^= 1;
  EXPECT_THAT([&] { LoadIdx(folder_.Write("a", zipped)); }, FailsWith("corrupt"));
}

using Writing = Files;

TEST_F(Writing, AFullDiskLeavesTheOldFileAndNothingElse) {
  const std::string path = folder_.Write("model", "old");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{.rlim_cur = 100, .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  for (const size_t size : {200, 200000}) {  // Fails at the flush, and at the write.
    const auto write = [&] {
      setrlimit(RLIMIT_FSIZE, &small);
      const std::shared_ptr<rlimit> restore(&usual,
                                            [](rlimit* old) { setrlimit(RLIMIT_FSIZE, old); });
      WriteTextFile(path, std::string(size, 'x'));
    };
    EXPECT_THAT(write, FailsWith(path, "too large"));
    EXPECT_EQ(folder_.Read("model"), "old");
    EXPECT_THAT(folder_.List(), ElementsAre("model"));
  }
  std::signal(SIGXFSZ, handler);
}

TEST_F(Writing, LinksAndPipesAreNotReplaced) {
  std::filesystem::create_symlink(folder_.Write("real", "old"), folder_ / "link");
  WriteTextFile(folder_ / "link", "new");
  EXPECT_EQ(folder_.Read("real"), "new");
  ASSERT_EQ(mkfifo((folder_ / "pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { WriteTextFile(folder_ / "pipe", ""); }, FailsWith("not a regular file"));
}

TEST_F(Writing, CheckingAPathChangesNothing) {
  RequireWritable(folder_ / "new");
  EXPECT_THAT([&] { RequireWritable(folder_ / "absent/new"); }, FailsWith("absent", "no folder"));
  EXPECT_THAT([&] { RequireWritable(folder_ / std::string(300, 'n')); }, FailsWith("too long"));
  EXPECT_THAT(folder_.List(), testing::IsEmpty());
}

}  // namespace
}  // namespace shoal
