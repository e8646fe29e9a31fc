#include "data/npy_header.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "engine/text.h"

namespace shoal {
namespace {

constexpr size_t kAlignmentBytes = 64;
constexpr size_t kMaxNpyHeaderBytes = 65535;

constexpr std::array<std::pair<std::string_view, DType>, 12> kTypeCodes = {{
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUint8},
    {"u2", DType::kUint16},
    {"u4", DType::kUint32},
    {"u8", DType::kUint64},
    {"b1", DType::kBool},
}};

// The text that follows `'key':` in a Python dict.
std::string_view AfterKey(std::string_view dict, std::string_view key) {
  for (const char quote : {'\'', '"'}) {
    const size_t start = dict.find(StrCat(quote, key, quote));
    if (start == std::string_view::npos) continue;
    const std::string_view rest = Trim(dict.substr(start + key.size() + 2));
    if (rest.starts_with(':')) return Trim(rest.substr(1));
  }
  Fail("the header has no '", key, "'");
}

void ParseType(std::string_view text, NpyHeader& header) {
  Require(text.starts_with('\'') || text.starts_with('"'),
          "the elements are records; save one field as an array of numbers");
  const std::string_view descr = text.substr(1, text.find(text.front(), 1) - 1);
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  const auto* found = std::find_if(kTypeCodes.begin(), kTypeCodes.end(),
                                   [code](const auto& entry) { return entry.first == code; });
  if (found == kTypeCodes.end()) {
    Fail("the element type is ", fmt::format("{:?}", descr.substr(0, 16)),
         "; expected booleans, integers or floats, so save with astype('float32')");
  }
  header.dtype = found->second;
  header.big_endian = descr.starts_with('>');
}

Shape ParseShape(std::string_view text) {
  const size_t end = text.find(')');
  Require(text.starts_with('(') && end != std::string_view::npos, "the shape is not a tuple");
  Shape shape = Shape::Parse(text.substr(0, end + 1));
  Require(shape.ndim() <= kMaxFileAxes, "the array has ", shape.ndim(), " axes; the limit is ",
          kMaxFileAxes);
  if (shape.ndim() == 0) return {1};
  shape.Product(1, shape.ndim());  // Even with no rows, the size of one must be valid.
  return shape;
}

NpyHeader ParseDict(std::string_view dict) {
  NpyHeader header{.shape = ParseShape(AfterKey(dict, "shape"))};
  ParseType(AfterKey(dict, "descr"), header);
  const std::string_view order = AfterKey(dict, "fortran_order");
  header.fortran_order = order.starts_with("True");
  Require(header.fortran_order || order.starts_with("False"),
          "fortran_order is neither True nor False");
  return header;
}

}  // namespace

NpyHeader ReadNpyHeader(ByteReader& reader) {
  const std::string_view magic = reader.TakeText(kNpyMagic.size(), "the start of a .npy file");
  if (magic.starts_with("PK")) {
    reader.Reject("this is a .npz archive; save each array by itself with numpy.save");
  }
  if (magic != kNpyMagic) reader.Reject("this is not a .npy file; write one with numpy.save");
  const int major = reader.Read<std::array<uint8_t, 2>>("the format's version")[0];
  if (major < 1 || major > 3) reader.Reject("the format's version is ", major, "; expected 1 to 3");
  const uint32_t length = major == 1 ? reader.Read<uint16_t>("the header's length")
                                     : reader.Read<uint32_t>("the header's length");
  const std::string_view dict = reader.TakeText(length, "the header");
  if (length > kMaxNpyHeaderBytes) {
    reader.Reject("the header has ", length, " bytes; the limit is ", kMaxNpyHeaderBytes);
  }
  return reader.Checked([dict] { return ParseDict(dict); });
}

std::string FormatNpyHeader(const Shape& shape, DType dtype) {
  const auto* found = std::find_if(kTypeCodes.begin(), kTypeCodes.end(),
                                   [dtype](const auto& entry) { return entry.second == dtype; });
  Require(found != kTypeCodes.end(), "a .npy file cannot hold ", dtype, "; convert to float32");
  Require(shape.ndim() > 0 && shape.ndim() <= kMaxFileAxes, "a .npy file cannot hold shape ", shape,
          "; expected 1 to ", kMaxFileAxes, " axes");
  std::string dict = StrCat("{'descr': '", SizeOf(dtype) == 1 ? '|' : '<', found->first,
                            "', 'fortran_order': False, 'shape': ", shape, ", }");
  const size_t unpadded = kNpyMagic.size() + 4 + dict.size() + 1;
  dict.append(kAlignmentBytes - unpadded % kAlignmentBytes, ' ').push_back('\n');
  return StrCat(kNpyMagic, '\1', '\0', static_cast<char>(dict.size() & 0xFFU),
                static_cast<char>(dict.size() >> 8U), dict);
}

}  // namespace shoal
