#include "tensorwise/nested/io/arrow_column.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include "tensorwise/nested/element.h"
#include "tensorwise/nested/format.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/nested/strided.h"

namespace tensorwise::arrow {
namespace {

// Neighbouring items of an array, or else as many nulls.
struct Run {
  static constexpr int64_t kNull = -1;

  int64_t begin;
  int64_t count;

  bool is_null() const { return begin == kNull; }
  int64_t end() const { return begin + count; }
};
using Runs = std::vector<Run>;

void AddRun(Runs& runs, Run run) {
  if (run.count == 0) return;
  if (!runs.empty() && run.begin == (runs.back().is_null() ? Run::kNull : runs.back().end())) {
    runs.back().count += run.count;
  } else {
    runs.push_back(run);
  }
}

bool BitAt(const char* bits, int64_t index) { return ((bits[index / 8] >> (index % 8)) & 1) != 0; }

// The first bit in (begin, end) that differs from the one at `begin`, or else `end`.
int64_t EndOfEqualBits(const char* bits, int64_t begin, int64_t end) {
  const bool bit = BitAt(bits, begin);
  const char byte = bit ? '\xFF' : '\0';
  while (begin < end && BitAt(bits, begin) == bit) {
    begin += begin % 8 == 0 && bits[begin / 8] == byte ? 8 : 1;
  }
  return std::min(begin, end);
}

absl::Status Malformed(std::string_view fault) {
  return Invalid("the Arrow array is malformed: {}", fault);
}

// The buffers of a step's array that are read, the bits of validity included.
int BuffersOf(Step::Kind kind) {
  if (kind == Step::kStruct || kind == Step::kFixedList) return 1;
  return kind == Step::kListView ? 3 : 2;
}

class Walk {
 public:
  Walk(const ArrowOptions& options, Chunk& chunk)
      : options_(options), chunk_(chunk), array_(chunk.array.get()) {
    rows_ = count_ = array_ != nullptr ? array_->length : 0;
    AddRun(runs_, {0, count_});
  }

  absl::StatusOr<NestedTensor> Convert(absl::Span<const Step> steps) {
    size_t ragged_steps = 0;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].kind == Step::kList || steps[i].kind == Step::kListView) ragged_steps = i + 1;
    }
    for (size_t i = 0; i + 1 < steps.size(); ++i) {
      const Step& step = steps[i];
      TW_RETURN_IF_ERROR(Enter(step));
      if (step.kind == Step::kDictionary) {
        TW_RETURN_IF_ERROR(LookUp(step.dtype));
        continue;
      }
      if (step.kind != Step::kStruct) {
        TW_RETURN_IF_ERROR(i < ragged_steps ? AddLists(step) : AddFixedAxes(step));
      }
      const bool present =
          array_ != nullptr && step.child < array_->n_children && array_->children != nullptr;
      array_ = present ? array_->children[step.child] : nullptr;
    }
    TW_RETURN_IF_ERROR(Enter(steps.back()));
    TW_ASSIGN_OR_RETURN(Tensor values, Values(steps.back().dtype));
    TW_ASSIGN_OR_RETURN(values, Arranged(values));
    if (lists_.empty()) return NestedTensor::FromStacked(std::move(values));
    TW_ASSIGN_OR_RETURN(const NestedTensor nested,
                        NestedTensor::FromAxis(std::move(values), lists_.back()));
    return nested.WithGroups(absl::MakeSpan(lists_).first(lists_.size() - 1));
  }

 private:
  const char* Buffer(int index) const { return static_cast<const char*>(array_->buffers[index]); }
  bool IsOneRun() const { return runs_.size() == 1 && !runs_[0].is_null(); }

  // Checks the array, makes the runs count from the start of its buffers, and splits off its nulls.
  absl::Status Enter(const Step& step) {
    if (step.kind == Step::kNulls) {
      runs_.clear();
      AddRun(runs_, {Run::kNull, count_});
    }
    if (std::ranges::all_of(runs_, &Run::is_null)) return absl::OkStatus();
    const int buffers = BuffersOf(step.kind);
    if (array_ == nullptr) return Malformed("a child is missing");
    if (array_->n_buffers < buffers || array_->buffers == nullptr ||
        std::count(array_->buffers + 1, array_->buffers + buffers, nullptr) > 0) {
      return Malformed("a buffer is missing");
    }
    if (array_->offset < 0 || array_->length < 0 || array_->length > INT64_MAX - array_->offset) {
      return Malformed("an offset or a length is out of range");
    }
    const char* valid = array_->null_count != 0 ? Buffer(0) : nullptr;
    for (const Run& run : std::exchange(runs_, {})) {
      if (run.is_null()) {
        AddRun(runs_, run);
        continue;
      }
      if (run.count > array_->length - run.begin) {
        return Malformed(fmt::format("it refers past the end of {} items", array_->length));
      }
      const int64_t end = array_->offset + run.end();
      for (int64_t begin = end - run.count, next = 0; begin < end; begin = next) {
        next = valid != nullptr ? EndOfEqualBits(valid, begin, end) : end;
        AddRun(runs_, {valid == nullptr || BitAt(valid, begin) ? begin : Run::kNull, next - begin});
      }
    }
    return absl::OkStatus();
  }

  // The row of an item of the current array, and then its index in each list.
  Shape PositionOf(int64_t item) const {
    Shape position;
    for (size_t k = fixed_.size(); k-- > 0; item /= fixed_[k]) position.push_back(item % fixed_[k]);
    for (size_t k = lists_.size(); k-- > 0;) {
      const absl::Span<const int64_t> offsets = lists_[k].offsets();
      const int64_t list = std::ranges::upper_bound(offsets, item) - offsets.begin() - 1;
      position.push_back(item - offsets[list]);
      item = list;
    }
    position.push_back(chunk_.first_row + item);
    std::ranges::reverse(position);
    return position;
  }

  static std::string Text(const Shape& position) {
    std::string text = fmt::format("row {}", position[0]);
    for (size_t k = 1; k < position.size(); ++k) {
      text += fmt::format("{}[{}]", k == 1 ? ", item " : "", position[k]);
    }
    return text;
  }

  // The walk goes on, since an earlier row may have a null further in.
  void RefuseNulls(std::string_view what, std::string_view remedy) {
    const auto found = std::ranges::find_if(runs_, &Run::is_null);
    if (found == runs_.end()) return;
    int64_t item = 0;
    for (auto run = runs_.begin(); run != found; ++run) item += run->count;
    const Shape position = PositionOf(item);
    if (!refusal_.ok() && refused_at_ <= position) return;
    refused_at_ = position;
    refusal_ = Invalid("{} is a null {}; {}", Text(position), what, remedy);
  }

  absl::Status LookUp(DType dtype) {
    const int width = SizeOf(dtype);
    for (const Run& run : std::exchange(runs_, {})) {
      if (run.is_null()) AddRun(runs_, run);
      for (int64_t i = run.begin; !run.is_null() && i < run.end(); ++i) {
        alignas(int64_t) char bytes[sizeof(int64_t)];
        std::memcpy(bytes, Buffer(1) + i * width, width);
        const auto index = LoadElement(dtype, bytes, 0).As<int64_t>();
        if (index < 0 || index == INT64_MAX) return Malformed("an index is out of range");
        AddRun(runs_, {index, 1});
      }
    }
    array_ = array_ != nullptr ? array_->dictionary : nullptr;
    return absl::OkStatus();
  }

  absl::Status AddLists(const Step& step) {
    if (options_.null_lists == NullLists::kError) {
      RefuseNulls("list", "set null_lists to take such lists as empty");
    }
    absl::StatusOr<RaggedAxis> axis = absl::UnknownError("");
    if (step.kind == Step::kList && IsOneRun()) axis = WholeLists(SizeOf(step.dtype));
    // This also says where offsets are wrong.
    if (!axis.ok()) axis = EachList(step);
    if (!axis.ok()) return axis.status();
    rows_ = count_ = axis->total();
    lists_.push_back(*std::move(axis));
    return absl::OkStatus();
  }

  absl::StatusOr<RaggedAxis> WholeLists(int width) {
    const ForeignOffsets offsets = {Buffer(1) + runs_[0].begin * width, width};
    auto found = std::ranges::find_if(chunk_.axes, [&](const auto& known) {
      return known.first.width == width && known.second.members() == count_ &&
             (known.first.data == offsets.data ||
              std::memcmp(known.first.data, offsets.data, (count_ + 1) * width) == 0);
    });
    if (found == chunk_.axes.end()) {
      TW_ASSIGN_OR_RETURN(RaggedAxis axis,
                          Labelled("the Arrow array is malformed", RebasedAxis(offsets, count_)));
      found = chunk_.axes.emplace(found, offsets, std::move(axis));
    }
    runs_.clear();
    AddRun(runs_, {offsets[0], found->second.total()});
    return found->second;
  }

  // Where the items of a list lie in its child, if it is sound.
  std::optional<Run> ItemsOf(const Step& step, int64_t list) const {
    Run items = {0, step.size};
    if (step.kind == Step::kFixedList) {
      if (__builtin_mul_overflow(list, step.size, &items.begin)) return std::nullopt;
    } else if (const ForeignOffsets offsets = {Buffer(1), SizeOf(step.dtype)};
               step.kind == Step::kListView) {
      items = {offsets[list], ForeignOffsets{Buffer(2), offsets.width}[list]};
    } else {
      items.begin = offsets[list];
      if (__builtin_sub_overflow(offsets[list + 1], items.begin, &items.count)) return std::nullopt;
    }
    if (items.begin < 0 || items.count < 0 || items.count > INT64_MAX - items.begin) return {};
    return items;
  }

  absl::StatusOr<RaggedAxis> EachList(const Step& step) {
    TW_ASSIGN_OR_RETURN(const Tensor scratch, Tensor::Allocate(DType::kInt64, {count_}));
    const absl::Span<int64_t> lengths = scratch.mutable_elements<int64_t>();
    int64_t next = 0;
    for (const Run& run : std::exchange(runs_, {})) {
      for (int64_t list = run.begin; list < run.end(); ++list) {
        const std::optional<Run> items = run.is_null() ? Run{0, 0} : ItemsOf(step, list);
        if (!items) return Malformed(Text(PositionOf(next)) + " has a negative offset or length");
        lengths[next++] = items->count;
        AddRun(runs_, *items);
      }
    }
    return RaggedAxis::FromLengths(lengths);
  }

  absl::Status AddFixedAxes(const Step& step) {
    if (!options_.fill) RefuseNulls("list of a fixed size", "give a fill for its values");
    for (size_t k = 0; k < step.shape.size(); ++k) {
      order_.push_back(std::ssize(fixed_) + (step.permutation.empty() ? k : step.permutation[k]));
    }
    fixed_.insert(fixed_.end(), step.shape.begin(), step.shape.end());
    if (__builtin_mul_overflow(count_, step.size, &count_)) return Malformed("it is too large");
    for (const Run& run : std::exchange(runs_, {})) {
      if (int64_t end = 0; __builtin_mul_overflow(run.end(), step.size, &end)) {
        return Malformed("it is too large");
      }
      AddRun(runs_, {run.is_null() ? Run::kNull : run.begin * step.size, run.count * step.size});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Values(DType dtype) {
    if (!options_.fill) RefuseNulls("value", "give a fill to take its place");
    TW_RETURN_IF_ERROR(refusal_);
    const int width = SizeOf(dtype);
    if (IsOneRun() && dtype != DType::kBool) {
      return FromStrided({.dtype = dtype,
                          .shape = {count_},
                          .data = Buffer(1) + runs_[0].begin * width,
                          .owner = chunk_.array});
    }
    alignas(int64_t) char fill[sizeof(int64_t)] = {};
    if (std::ranges::any_of(runs_, &Run::is_null) &&
        !StoreElement(*options_.fill, dtype, fill, 0)) {
      return Invalid("the fill value {} does not fit {}", *options_.fill, dtype);
    }
    TW_ASSIGN_OR_RETURN(Tensor values, Tensor::Allocate(dtype, {count_}));
    auto* next = static_cast<char*>(values.mutable_data());
    for (const Run& run : runs_) {
      if (run.is_null()) {
        for (int64_t i = 0; i < run.count; ++i) std::memcpy(next + i * width, fill, width);
      } else if (const char* data = Buffer(1); dtype == DType::kBool) {
        for (int64_t i = 0; i < run.count; ++i) next[i] = BitAt(data, run.begin + i) ? 1 : 0;
      } else {
        std::memcpy(next, data + run.begin * width, run.count * width);
      }
      next += run.count * width;
    }
    return values;
  }

  // Gives flat values their fixed axes, in the order in which those are meant.
  absl::StatusOr<Tensor> Arranged(const Tensor& flat) const {
    Shape shape = {rows_};
    for (int64_t axis : order_) shape.push_back(fixed_[axis]);
    TW_ASSIGN_OR_RETURN(Tensor values, flat.Reshape(shape));
    if (std::ranges::is_sorted(order_) || values.size() == 0) return values;
    Shape strides = {values.byte_size() / rows_};
    for (int64_t axis : order_) {
      strides.push_back(SizeOf(flat.dtype()));
      for (size_t k = axis + 1; k < fixed_.size(); ++k) strides.back() *= fixed_[k];
    }
    return FromStrided({.dtype = flat.dtype(),
                        .shape = shape,
                        .strides = strides,
                        .data = flat.data(),
                        .owner = std::make_shared<Tensor>(flat)});
  }

  const ArrowOptions& options_;
  Chunk& chunk_;

  // The current array, which may be null if no run is in it, and the `count_` items that are held.
  const ArrowArray* array_;
  Runs runs_;
  int64_t count_;

  // The levels so far, outermost first. The last of `lists_` holds `rows_` items.
  std::vector<RaggedAxis> lists_;
  int64_t rows_;
  Shape fixed_;
  Shape order_;

  absl::Status refusal_;
  Shape refused_at_;
};

RaggedAxis SharedAxis(const RaggedAxis& axis, std::vector<RaggedAxis>& known) {
  for (const RaggedAxis& other : known) {
    if (other.members() == axis.members() && other.total() == axis.total() &&
        !other.FirstDifference(axis)) {
      return other;
    }
  }
  return known.emplace_back(axis);
}

}  // namespace

absl::StatusOr<NestedTensor> ConvertColumn(const Column& column, const ArrowOptions& options,
                                           Chunk& chunk) {
  TW_RETURN_IF_ERROR(column.refusal);
  try {
    return Walk(options, chunk).Convert(column.steps);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory while converting an Arrow array");
  }
}

absl::StatusOr<NestedTensor> ShareAxes(const NestedTensor& nested, std::vector<RaggedAxis>& known) {
  NestedTensor::Axes axes;
  for (const RaggedAxis& axis : nested.ragged_axes()) axes.push_back(SharedAxis(axis, known));
  NestedTensor::Axes groups;
  for (const RaggedAxis& level : nested.groups()) groups.push_back(SharedAxis(level, known));
  TW_ASSIGN_OR_RETURN(const NestedTensor shared,
                      NestedTensor::Create(nested.values(), nested.members(), nested.member_shape(),
                                           std::move(axes)));
  return shared.WithGroups(groups);
}

}  // namespace tensorwise::arrow
