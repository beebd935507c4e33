// The target for offsets: ours, other libraries' and Arrow's. An input is a list of numbers, and
// what is made of them is compared with plain loops.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

#include "tensorwise/nested/axis_cache.h"
#include "tensorwise/nested/foreign_offsets.h"
#include "tensorwise/nested/format.h"
#include "tensorwise/nested/io/arrow.h"
#include "tensorwise/nested/io/arrow_abi.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/tests/fuzz/target.h"

namespace tensorwise::fuzz {
namespace {

using Counts = std::vector<int64_t>;

// Reads a number from each byte, and zeros after the last. Most are small, and a few are extreme.
class Numbers {
 public:
  explicit Numbers(std::string_view input) : rest_(input) {}

  int64_t Below(int64_t limit) {
    if (rest_.empty()) return 0;
    return static_cast<uint8_t>(std::exchange(rest_, rest_.substr(1))[0]) % limit;
  }

  int64_t Any() {
    constexpr int64_t kExtremes[] = {-1,        -2,        INT32_MIN,        INT64_MIN,
                                     INT32_MAX, INT64_MAX, int64_t{1} << 32, int64_t{1} << 61};
    const int64_t byte = Below(256);
    return byte < 248 ? byte % 8 : kExtremes[byte - 248];
  }

  Counts Lengths(int64_t count) {
    Counts lengths(count);
    for (int64_t& length : lengths) length = Any();
    return lengths;
  }

  // Running sums, which may wrap.
  Counts Offsets(int64_t members) {
    Counts offsets = Lengths(members + 1);
    for (int64_t m = 1; m <= members; ++m) offsets[m] += static_cast<uint64_t>(offsets[m - 1]);
    return offsets;
  }

 private:
  std::string_view rest_;
};

Counts LengthsOf(const RaggedAxis& axis) {
  Counts lengths(axis.members());
  for (int64_t m = 0; m < axis.members(); ++m) lengths[m] = axis.length(m);
  TW_CHECK(axis.max_length() == (lengths.empty() ? 0 : std::ranges::max(lengths)));
  TW_CHECK(axis.total() == std::accumulate(lengths.begin(), lengths.end(), int64_t{0}));
  return lengths;
}

// `offsets` as integers of `width` bytes, from the second byte so that they are misaligned. They
// are cut to that width.
std::vector<char> Packed(Counts& offsets, int width) {
  std::vector<char> bytes(1 + offsets.size() * width);
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (width == 4) offsets[i] = static_cast<int32_t>(offsets[i]);
    std::memcpy(&bytes[1 + i * width], &offsets[i], width);
  }
  return bytes;
}

Tensor Counting(const Shape& shape) {
  Tensor tensor = Tensor::Allocate(DType::kInt16, shape).value();
  std::iota(tensor.mutable_elements<int16_t>().begin(), tensor.mutable_elements<int16_t>().end(),
            0);
  return tensor;
}

void CheckRanges(RaggedAxis axis, Numbers& numbers) {
  for (int depth = 0; depth < 3; ++depth) {
    const Counts lengths = LengthsOf(axis);
    const int64_t begin = numbers.Below(256) - 1;
    const int64_t end = axis.members() + 1 - numbers.Below(256);
    const absl::StatusOr<RaggedAxis> range = axis.Range(begin, end);
    TW_CHECK(Accepted(range.status()) == (0 <= begin && begin <= end && end <= axis.members()));
    if (!range.ok()) continue;
    TW_CHECK(LengthsOf(*range) == Counts(lengths.begin() + begin, lengths.begin() + end));
    TW_CHECK(LengthBound(axis, begin, end) >= range->max_length());
    axis = *range;
  }
}

bool RunAxes(Numbers& numbers) {
  const int64_t members = numbers.Below(128);
  const int width = numbers.Below(2) == 0 ? 8 : 4;
  Counts offsets = numbers.Offsets(members);
  const std::vector<char> foreign = Packed(offsets, width);
  const absl::StatusOr<RaggedAxis> axis = RaggedAxis::FromOffsets(offsets);
  TW_CHECK(Accepted(axis.status()) == (offsets[0] >= 0 && std::ranges::is_sorted(offsets)));
  const absl::StatusOr<RaggedAxis> rebased = RebasedAxis({&foreign[1], width}, members);
  TW_CHECK(Accepted(rebased.status()) == axis.ok());
  if (!axis.ok()) return false;
  TW_CHECK(axis->offsets() == absl::MakeConstSpan(offsets));
  TW_CHECK(rebased->offsets() == axis->Rebased()->offsets());
  CheckRanges(*axis, numbers);

  const Counts lengths = LengthsOf(*axis);
  Counts changed = lengths;
  if (members > 0) changed[numbers.Below(members)] = numbers.Any();
  const absl::StatusOr<RaggedAxis> other = RaggedAxis::FromLengths(changed);
  if (!Accepted(other.status())) return true;
  const int64_t alike = std::ranges::mismatch(lengths, changed).in1 - lengths.begin();
  TW_CHECK(axis->FirstDifference(*other).value_or(members) == alike);
  if (const absl::StatusOr<RaggedAxis> product = ProductAxis(*axis, *other);
      Accepted(product.status())) {
    for (int64_t m = 0; m < members; ++m) changed[m] *= lengths[m];
    TW_CHECK(LengthsOf(*product) == changed);
  }
  return true;
}

absl::StatusOr<NestedTensor> MakeNested(Numbers& numbers) {
  const int64_t members = numbers.Below(6);
  const Tensor rows = Counting({numbers.Below(64), numbers.Below(3)});
  switch (numbers.Below(6)) {
    case 0:
      return NestedTensor::FromOffsets(rows, numbers.Offsets(members));
    case 1:
      return NestedTensor::FromLengths(rows, numbers.Lengths(members));
    case 2:
      return NestedTensor::FromGroupIds(rows, numbers.Offsets(rows.shape()[0] - 1),
                                        numbers.Below(256));
    case 3:
      return NestedTensor::FromPadded(Counting({members, 5, 2}), numbers.Lengths(members));
    default:
      const Counts shape = numbers.Lengths(numbers.Below(kMaxRank + 2));
      NestedTensor::Axes axes;
      for (int64_t count = std::ranges::count(shape, kRagged); count > 0; --count) {
        TW_ASSIGN_OR_RETURN(RaggedAxis axis, RaggedAxis::FromOffsets(numbers.Offsets(members)));
        axes.push_back(std::move(axis));
      }
      const int64_t count = axes.empty() ? numbers.Any() : members;
      return NestedTensor::Create(rows, count, {shape.begin(), shape.end()}, axes);
  }
}

bool RunNested(Numbers& numbers) {
  const absl::StatusOr<NestedTensor> nested = MakeNested(numbers);
  if (!Accepted(nested.status())) return false;
  TW_CHECK(!ToString(*nested).empty());
  const int64_t members = nested->members();
  const int64_t cut = std::min(members, numbers.Below(8));
  const NestedTensor head = nested->Range(0, cut).value();
  const NestedTensor tail = nested->Range(cut, members).value();
  if (members > 256) return true;

  const std::string contents = Contents(*nested);
  TW_CHECK(Contents(NestedTensor::Concatenate({head, tail}).value()) == contents);
  Counts indices(members - cut);
  std::iota(indices.begin(), indices.end(), cut);
  TW_CHECK(Contents(nested->Take(indices).value()) == Contents(tail));
  if (!IsSmall(*nested)) return true;

  if (const absl::StatusOr<Tensor> padded = tail.ToPadded(-1); Accepted(padded.status())) {
    const int64_t gaps = std::ranges::count(padded->elements<int16_t>(), -1);
    TW_CHECK(padded->size() - gaps == tail.ElementOffset(tail.members()) - tail.ElementOffset(0));
  }
  ArrowSchema schema;
  ArrowArray array;
  if (Accepted(ToArrow(tail, &schema, &array))) {
    const absl::StatusOr<NestedTensor> back = FromArrow(&schema, &array);
    const bool same_members = std::ranges::count(tail.member_shape(), kRagged) ==
                              (tail.rank() > 0 && tail.member_shape()[0] == kRagged ? 1 : 0);
    if (Accepted(back.status()) && same_members) TW_CHECK(Contents(*back) == Contents(tail));
  }
  return true;
}

// A slice of lists of int16, some of them null. Its buffers are as long as Arrow requires.
bool RunArrow(Numbers& numbers) {
  const bool views = numbers.Below(2) != 0;
  const int width = numbers.Below(2) == 0 ? 8 : 4;
  const int64_t skipped = numbers.Below(10);
  const int64_t lists = skipped + numbers.Below(40);
  const Tensor values = Counting({numbers.Below(256)});
  std::vector<uint8_t> valid((lists + 7) / 8);
  for (uint8_t& bits : valid) bits = ~numbers.Below(256);
  Counts offsets = views ? numbers.Lengths(lists) : numbers.Offsets(lists);
  Counts sizes = numbers.Lengths(views ? lists : 0);
  const std::vector<char> packed_offsets = Packed(offsets, width);
  const std::vector<char> packed_sizes = Packed(sizes, width);

  const auto release = [](auto* released) { released->release = nullptr; };
  const void* leaf_buffers[] = {nullptr, values.data()};
  ArrowArray leaf = {
      .length = values.size(), .n_buffers = 2, .buffers = leaf_buffers, .release = release};
  ArrowArray* children[] = {&leaf};
  const void* buffers[] = {valid.data(), packed_offsets.data() + 1, packed_sizes.data() + 1};
  ArrowArray array = {.length = lists - skipped,
                      .null_count = -1,
                      .offset = skipped,
                      .n_buffers = views ? 3 : 2,
                      .n_children = 1,
                      .buffers = buffers,
                      .children = children,
                      .release = release};
  ArrowSchema item = {.format = "s", .release = release};
  ArrowSchema* items[] = {&item};
  const char* const formats[2][2] = {{"+l", "+L"}, {"+vl", "+vL"}};
  ArrowSchema schema = {
      .format = formats[views][width == 8], .n_children = 1, .children = items, .release = release};
  const absl::StatusOr<NestedTensor> nested =
      FromArrow(&schema, &array, {.null_lists = NullLists::kEmpty});

  std::vector<Tensor> expected;
  for (int64_t list = skipped; list < lists; ++list) {
    const bool is_null = (valid[list / 8] >> list % 8) % 2 == 0;
    const int64_t begin = is_null ? 0 : offsets[list];
    const int64_t end = is_null ? 0
                        : views ? begin + static_cast<uint64_t>(sizes[list])
                                : offsets[list + 1];
    // An empty list may lie past the end.
    const absl::StatusOr<Tensor> member =
        begin == end && begin >= 0 ? values.Rows(0, 0) : values.Rows(begin, end);
    if (!member.ok()) {
      TW_CHECK(!Accepted(nested.status()));
      return false;
    }
    expected.push_back(*member);
  }
  TW_CHECK(nested.ok() && nested->members() == std::ssize(expected));
  for (int64_t m = 0; m < nested->members(); ++m) {
    TW_CHECK(Contents(nested->Member(m).value()) == Contents(expected[m]));
  }
  return true;
}

bool RunOffsets(std::string_view input) {
  constexpr bool (*kRuns[])(Numbers&) = {RunAxes, RunNested, RunArrow};
  Numbers numbers(input);
  return kRuns[numbers.Below(std::size(kRuns))](numbers);
}

}  // namespace

Target OffsetsTarget() {
  Target target = {RunOffsets};
  for (const int byte : {0, 1, 2, 3, 248, 249, 250, 251, 252, 253, 254, 255}) {
    target.words.emplace_back(1, static_cast<char>(byte));
  }
  std::minstd_rand random;
  for (char kind = 0; target.seeds.size() < 90; kind = static_cast<char>(target.seeds.size() % 3)) {
    std::string seed(1, kind);
    for (int i = 0; i < 60; ++i)
      seed += static_cast<char>(random() % 12 == 0 ? 248 : random() % 248);
    if (RunOffsets(seed)) target.seeds.push_back(seed);
  }
  return target;
}

}  // namespace tensorwise::fuzz
