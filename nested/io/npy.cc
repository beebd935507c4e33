// A .npy file is a magic string, a version, the length of a header, the header and the elements.
// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "absl/strings/escaping.h"
#include "fmt/ranges.h"
#include "tensorwise/nested/io/binary.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/nested/strided.h"

namespace tensorwise {
namespace {

struct NpyFields {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : rest_(text) {}

  absl::StatusOr<NpyFields> Parse() {
    NpyFields fields;
    if (!Take("{")) return Broken();
    while (!Take("}")) {
      const std::optional<std::string_view> key = Quoted();
      if (!key || !Take(":")) return Broken();
      if (key == "descr") {
        if (Sees("[")) return Invalid("it is a structured array; save each field as an array");
        fields.descr = Quoted();
      } else if (key == "fortran_order") {
        fields.fortran_order = Take("True");
        if (!*fields.fortran_order && !Take("False")) return Broken();
      } else if (key == "shape") {
        fields.shape = Tuple();
      }
      if (!Take(",") && !Sees("}")) return Broken();
    }
    SkipSpace();
    if (!rest_.empty()) return Broken();
    if (fields.descr && fields.fortran_order && fields.shape) return fields;
    return Invalid("the .npy header lacks descr, fortran_order or shape");
  }

 private:
  absl::Status Broken() const {
    return Invalid("the .npy header is broken at '{}'",
                   absl::CHexEscape(std::string(rest_.substr(0, 20))));
  }

  void SkipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool Sees(std::string_view token) {
    SkipSpace();
    return rest_.starts_with(token);
  }

  bool Take(std::string_view token) {
    if (!Sees(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::optional<std::string_view> Quoted() {
    const size_t end = Sees("'") || Sees("\"") ? rest_.find(rest_[0], 1) : rest_.npos;
    if (end == rest_.npos) return std::nullopt;
    return std::exchange(rest_, rest_.substr(end + 1)).substr(1, end - 1);
  }

  std::optional<Shape> Tuple() {
    if (!Take("(")) return std::nullopt;
    Shape shape;
    while (!Take(")")) {
      int64_t extent = 0;
      const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (parsed.ec != std::errc() || extent < 0) return std::nullopt;
      rest_.remove_prefix(parsed.ptr - rest_.data());
      shape.push_back(extent);
      Take("L");  // As Python 2 wrote them.
      if (!Take(",") && !Sees(")")) return std::nullopt;
    }
    return shape;
  }

  std::string_view rest_;
};

// Such as "f4".
std::string NpyCode(DType dtype) {
  const char kind = IsFloat(dtype)           ? 'f'
                    : IsSignedInteger(dtype) ? 'i'
                    : IsUnsigned(dtype)      ? 'u'
                                             : 'b';
  return fmt::format("{}{}", kind, SizeOf(dtype));
}

absl::StatusOr<DType> DTypeOfDescr(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const DType dtype : kAllDTypes) {
    if (dtype != DType::kBFloat16 && NpyCode(dtype) == code) return dtype;
  }
  const std::pair<std::string_view, const char*> kinds[] = {
      {"O", "pickled Python objects; for ragged members, use np.savez(file, *members)"},
      {"c", "complex numbers"},
      {"SU", "strings"},
      {"Mm", "dates or times"},
      {"V", "raw bytes; for bfloat16, use safetensors"}};
  const std::string shown = absl::CHexEscape(std::string(descr.substr(0, 20)));
  for (const auto& [letters, what] : kinds) {
    if (code.find_first_of(letters) != 0) continue;
    return Invalid("dtype '{}' is not supported: it holds {}", shown, what);
  }
  return Invalid("dtype '{}' is not supported", shown);
}

// Leaves the elements in `rest`.
absl::StatusOr<std::string_view> TakeNpyHeader(std::string_view& rest) {
  if (!rest.starts_with(kNpyMagic)) return Invalid("it does not start as a .npy file does");
  if (rest.size() >= 12) {
    const int major = static_cast<uint8_t>(rest[6]);
    const int minor = static_cast<uint8_t>(rest[7]);
    if (major < 1 || major > 3 || minor != 0) {
      return Invalid(".npy version {}.{} is not supported; 1.0 to 3.0 are", major, minor);
    }
    const size_t start = major == 1 ? 10 : 12;
    size_t length = 0;
    std::memcpy(&length, &rest[8], start - 8);
    if (length <= rest.size() - start) {
      return std::exchange(rest, rest.substr(start + length)).substr(start, length);
    }
  }
  return Invalid("it is cut short, inside the .npy header");
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(const Bytes& bytes, bool writable) {
  std::string_view elements = bytes.view;
  TW_ASSIGN_OR_RETURN(const std::string_view header, TakeNpyHeader(elements));
  TW_ASSIGN_OR_RETURN(const NpyFields fields, NpyHeaderParser(header).Parse());
  TW_ASSIGN_OR_RETURN(const DType dtype, DTypeOfDescr(*fields.descr));
  StridedArray array = {.dtype = dtype,
                        .shape = *fields.shape,
                        .data = elements.data(),
                        .writable = writable,
                        .swapped = fields.descr->starts_with('>'),
                        .owner = bytes.owner};
  ElementCount count(dtype);
  for (const int64_t extent : array.shape) {
    if (*fields.fortran_order) array.strides.push_back(count.value() * SizeOf(dtype));
    count.Multiply(extent);
    if (!count.valid()) return Invalid("the size of shape {} overflows", ShapeText(array.shape));
  }
  if (const int64_t needed = count.value() * SizeOf(dtype); needed != std::ssize(elements)) {
    return Invalid(
        "{}: {}{} takes {} bytes but {} follow the header",
        needed > std::ssize(elements) ? "it is cut short" : "it holds more than one array",
        DTypeName(dtype), ShapeText(array.shape), needed, elements.size());
  }
  return FromStrided(array);
}

absl::StatusOr<std::string> NpyHeader(const Tensor& tensor) {
  if (tensor.dtype() == DType::kBFloat16) {
    return Invalid("NumPy has no bfloat16; save it as .safetensors");
  }
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 SizeOf(tensor.dtype()) == 1 ? '|' : '<', NpyCode(tensor.dtype()),
                                 fmt::join(tensor.shape(), ", "), tensor.rank() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes.
  text.append(63 - (10 + text.size()) % 64, ' ').push_back('\n');
  return std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

}  // namespace tensorwise
