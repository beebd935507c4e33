#include "tensorwise/nested/format.h"

#include <bit>
#include <cmath>

#include "absl/functional/function_ref.h"
#include "tensorwise/nested/accelerator.h"
#include "tensorwise/nested/element.h"
#include "tensorwise/nested/shape.h"

namespace tensorwise {
namespace {

// An axis longer than kLongestWhole shows kEdge items at each end.
constexpr int64_t kLongestWhole = 10;
constexpr int64_t kEdge = 3;
// Bounds the text of an array with many short axes.
constexpr int kMostItems = 150;

bool StartsGap(int64_t index, int64_t extent) { return extent > kLongestWhole && index == kEdge; }

// Keeps a whole float from looking like an integer.
std::string WithPoint(std::string digits) {
  if (digits.find_first_of(".ein") == std::string::npos) digits += ".0";
  return digits;
}

std::string ElementText(const Tensor& tensor, int64_t index) {
  uint64_t element = 0;
  const int64_t width = SizeOf(tensor.dtype());
  const void* address = static_cast<const std::byte*>(tensor.data()) + index * width;
  if (!CopyBytes(Device(), &element, tensor.device(), address, width).ok()) return "?";
  const Number number = LoadElement(tensor.dtype(), &element, 0);
  if (!IsFloat(tensor.dtype())) return ToString(number);
  const auto value = number.As<double>();
  if (std::isnan(value)) return "nan";
  if (tensor.dtype() == DType::kFloat32)
    return WithPoint(fmt::format("{}", static_cast<float>(value)));
  return WithPoint(fmt::format("{:.{}g}", value, tensor.dtype() == DType::kFloat64 ? 8 : 4));
}

// Prints nested lists on one line.
struct ListPrinter {
  void List(int64_t extent, absl::FunctionRef<void(int64_t)> print_item) {
    text += '[';
    for (int64_t i = 0; i < extent; ++i) {
      if (i > 0) text += ", ";
      if (items_left <= 0) {
        text += "...";
        break;
      }
      if (StartsGap(i, extent)) {
        text += "..., ";
        i = extent - kEdge;
      }
      --items_left;
      print_item(i);
    }
    text += ']';
  }

  // The part of a tensor from `axis` inwards: the `size` elements from `first`.
  void Array(const Tensor& tensor, int axis, int64_t first, int64_t size) {
    if (axis == tensor.rank()) {
      text += ElementText(tensor, first);
      return;
    }
    const int64_t extent = tensor.shape()[axis];
    List(extent,
         [&](int64_t i) { Array(tensor, axis + 1, first + i * (size / extent), size / extent); });
  }

  // A group of `level`, or past the last level a member.
  void Item(const NestedTensor& nested, size_t level, int64_t index) {
    if (level == nested.groups().size()) {
      const Tensor member = *nested.Member(index);
      return Array(member, 0, 0, member.size());
    }
    const RaggedAxis& groups = nested.groups()[level];
    List(groups.length(index),
         [&](int64_t i) { Item(nested, level + 1, groups.offsets()[index] + i); });
  }

  std::string text;
  int items_left = kMostItems;
};

std::string Counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string TypeText(const Tensor& values, const Shape& shape) {
  return fmt::format("{}{}{}", values.dtype(), shape.empty() ? "" : MemberShapeText(shape),
                     values.device().is_cpu() ? "" : " on " + values.device().name());
}

}  // namespace

std::string ToString(Number number) {
  const uint64_t bits = number.bits();
  if (number.dtype() == DType::kBool) return bits != 0 ? "True" : "False";
  if (number.dtype() == DType::kInt64) return fmt::to_string(static_cast<int64_t>(bits));
  if (number.dtype() == DType::kUInt64) return fmt::to_string(bits);
  const auto value = std::bit_cast<double>(bits);
  return std::isnan(value) ? "nan" : WithPoint(fmt::format("{}", value));
}

std::string ToString(const Tensor& tensor) {
  ListPrinter printer{TypeText(tensor, tensor.shape()) + ": "};
  printer.Array(tensor, 0, 0, tensor.size());
  return printer.text;
}

std::string ToString(const NestedTensor& nested) {
  // The outermost groups, or else the members.
  int64_t items = nested.members();
  std::string text = fmt::format("{} of {}", Counted(items, "member"),
                                 TypeText(nested.values(), nested.member_shape()));
  for (auto level = nested.groups().rbegin(); level != nested.groups().rend(); ++level) {
    items = level->members();
    text += " in " + Counted(items, "group");
  }
  if (items == 0) return text;
  if (nested.rank() == 0 && nested.groups().empty()) {
    ListPrinter printer{text + ": "};
    printer.Array(nested.values(), 0, 0, items);
    return printer.text;
  }
  text += ':';
  for (int64_t item = 0; item < items; ++item) {
    if (StartsGap(item, items)) {
      text += "\n  ...";
      item = items - kEdge;
    }
    ListPrinter printer;
    printer.Item(nested, 0, item);
    text += fmt::format("\n  {}: {}", item, printer.text);
  }
  return text;
}

std::string ToString(const Value& value) {
  return value.is_nested() ? ToString(value.nested()) : ToString(value.tensor());
}

}  // namespace tensorwise
