#include "tensorwise/tests/fuzz/target.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::fuzz {

std::string Mutate(const Target& target, std::string input, std::minstd_rand& random) {
  const auto below = [&](size_t limit) { return random() % limit; };
  const std::string& word = target.words[below(target.words.size())];
  const std::string& seed = target.seeds[below(target.seeds.size())];
  size_t begin = below(input.size() + 1);
  switch (below(8)) {
    case 0:
      return input.erase(begin, 1 + below(4));
    case 1:
      return input.replace(begin, 1, 1, static_cast<char>(below(256)));
    case 2:
      return input.insert(begin, seed.substr(below(seed.size() + 1)), 0, 1 + below(32));
    case 3:
      return input.insert(begin, word);
    default: {
      // A word in place of the name or the number here.
      size_t end = begin;
      while (begin > 0 && absl::ascii_isalnum(input[begin - 1])) --begin;
      while (end < input.size() && absl::ascii_isalnum(input[end])) ++end;
      return input.replace(begin, std::max<size_t>(end - begin, 1), word);
    }
  }
}

bool Accepted(const absl::Status& status) {
  if (status.ok()) return true;
  TW_CHECK(absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status));
  TW_CHECK(!status.message().empty());
  return false;
}

bool IsSmall(const Value& value) {
  constexpr int64_t kMost = 1 << 12;
  const auto is_small = [](const Shape& shape) {
    double places = 1;
    for (const int64_t extent : shape) places *= std::max<int64_t>(extent, 1);
    return places <= kMost;
  };
  if (!value.is_nested()) return is_small(value.tensor().shape());
  const NestedTensor& nested = value.nested();
  Shape padded = nested.member_shape();
  for (const RaggedAxis& axis : nested.ragged_axes()) padded.push_back(axis.max_length());
  padded.push_back(nested.members());
  return is_small(padded);
}

std::string Contents(const Value& value) {
  std::string text(DTypeName(value.dtype()));
  if (!value.is_nested()) {
    const Tensor& tensor = value.tensor();
    TW_CHECK(tensor.Reshape(tensor.shape()).ok());
    text += ShapeText(tensor.shape());
    return text.append(static_cast<const char*>(tensor.data()), tensor.byte_size());
  }
  const NestedTensor& nested = value.nested();
  for (const RaggedAxis& level : nested.groups()) text += ShapeText(level.offsets());
  TW_CHECK(nested.values().size() == 0 ||
           nested.ElementOffset(nested.members()) <= nested.values().size());
  for (int64_t member = 0; member < nested.members(); ++member) {
    text += Contents(nested.Member(member).value());
  }
  return text;
}

}  // namespace tensorwise::fuzz
