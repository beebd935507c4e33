// A nested tensor as a chain of Arrow arrays, each the only child of the one before.
#include <algorithm>
#include <cstring>

#include "tensorwise/nested/io/arrow.h"
#include "tensorwise/nested/io/arrow_abi.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

struct ArrowLevel {
  std::string format;
  int64_t length;
  // The offsets or the values, and what keeps them. A list of a fixed size has neither.
  const void* data = nullptr;
  std::shared_ptr<const void> owner;
};
using ArrowLevels = std::vector<ArrowLevel>;

ArrowLevel ListsOf(const RaggedAxis& axis) {
  return {"+L", axis.members(), axis.offsets().data(), std::make_shared<RaggedAxis>(axis)};
}

// The `count` lists on a ragged axis other than 0: a member has one for each index before it.
absl::StatusOr<RaggedAxis> InnerLists(const NestedTensor& nested, int axis, int64_t count) {
  return MakeAxis(count, [&](absl::Span<int64_t> lengths) {
    int64_t* next = lengths.data();
    for (int64_t member = 0; member < nested.members(); ++member) {
      const Shape shape = nested.ShapeOf(member);
      int64_t lists = 1;
      for (int k = 0; k < axis; ++k) lists *= shape[k];
      next = std::fill_n(next, lists, shape[axis]);
    }
  });
}

absl::StatusOr<ArrowLevel> ValuesOf(const NestedTensor& nested, int64_t count) {
  const DType dtype = nested.dtype();
  const auto* format =
      std::ranges::find(arrow::kFormats, dtype, [](auto row) { return row.first; });
  if (format == std::end(arrow::kFormats)) {
    return Invalid("Arrow has no {}; convert the values to float32 first", DTypeName(dtype));
  }
  const uint8_t* data =
      static_cast<const uint8_t*>(nested.values().data()) + nested.ElementOffset(0) * SizeOf(dtype);
  Tensor kept = nested.values();
  // Not every consumer takes a null buffer, even an empty one.
  if (dtype == DType::kBool || count == 0) {
    TW_ASSIGN_OR_RETURN(kept, Tensor::Allocate(DType::kUInt8, {count / 8 + 8}));
    const absl::Span<uint8_t> bits = kept.mutable_elements<uint8_t>();
    std::ranges::fill(bits, 0);
    for (int64_t i = 0; i < count; ++i) bits[i / 8] |= (data[i] != 0 ? 1 : 0) << (i % 8);
    data = bits.data();
  }
  return ArrowLevel{std::string(format->second), count, data, std::make_shared<Tensor>(kept)};
}

absl::StatusOr<ArrowLevels> LevelsOf(const NestedTensor& nested) {
  if (!nested.device().is_cpu()) {
    return Invalid("the values are on {}, and Arrow needs them on the CPU", nested.device().name());
  }
  ArrowLevels levels;
  for (const RaggedAxis& level : nested.groups()) levels.push_back(ListsOf(level));
  int64_t count = nested.members();
  for (int axis = 0; axis < nested.rank(); ++axis) {
    if (const int64_t extent = nested.member_shape()[axis]; extent != kRagged) {
      levels.push_back({fmt::format("+w:{}", extent), count});
      if (extent > INT32_MAX || __builtin_mul_overflow(count, extent, &count)) {
        return Invalid("a fixed extent of {} is too large for Arrow", extent);
      }
      continue;
    }
    TW_ASSIGN_OR_RETURN(const RaggedAxis lists, axis == 0 ? nested.ragged_axes()[0].Rebased()
                                                          : InnerLists(nested, axis, count));
    levels.push_back(ListsOf(lists));
    count = lists.total();
  }
  TW_ASSIGN_OR_RETURN(ArrowLevel values, ValuesOf(nested, count));
  levels.push_back(std::move(values));
  return levels;
}

// What a struct points to. A consumer may move its child out, so that stands alone.
template <typename Struct>
struct ArrowStorage {
  ArrowLevel level;
  const void* buffers[2] = {nullptr, level.data};
  arrow::Owned<Struct> child;
  Struct* children[1] = {&child};
};

// Fills in what schemas and arrays have in common, and their children.
template <typename Struct>
void WriteLevels(absl::Span<const ArrowLevel> levels, Struct& out, const char* name = "") {
  auto* storage = new ArrowStorage<Struct>{levels[0]};
  out = {.n_children = levels.size() > 1 ? 1 : 0, .children = storage->children};
  out.private_data = storage;
  out.release = [](Struct* self) {
    delete static_cast<ArrowStorage<Struct>*>(self->private_data);
    self->release = nullptr;
  };
  if constexpr (std::is_same_v<Struct, ArrowSchema>) {
    storage->level.owner = nullptr;
    out.format = storage->level.format.c_str();
    out.name = name;
    // As in the types that libraries make by default, so that ours equal them.
    out.flags = arrow::kNullable;
  } else {
    out.length = storage->level.length;
    out.n_buffers = storage->level.data != nullptr ? 2 : 1;
    out.buffers = storage->buffers;
  }
  if (levels.size() > 1) WriteLevels<Struct>(levels.subspan(1), storage->child, "item");
}

struct OneBatch {
  static OneBatch& Of(ArrowArrayStream* stream) {
    return *static_cast<OneBatch*>(stream->private_data);
  }

  ArrowLevels levels;
  bool taken = false;
};

}  // namespace

absl::Status ToArrow(const NestedTensor& nested, ArrowSchema* schema, ArrowArray* array) {
  TW_ASSIGN_OR_RETURN(const ArrowLevels levels, LevelsOf(nested));
  WriteLevels(levels, *schema);
  WriteLevels(levels, *array);
  return absl::OkStatus();
}

absl::Status ToArrow(const NestedTensor& nested, ArrowArrayStream* stream) {
  TW_ASSIGN_OR_RETURN(ArrowLevels levels, LevelsOf(nested));
  stream->private_data = new OneBatch{std::move(levels)};
  stream->get_schema = [](ArrowArrayStream* self, ArrowSchema* schema) {
    WriteLevels(OneBatch::Of(self).levels, *schema);
    return 0;
  };
  stream->get_next = [](ArrowArrayStream* self, ArrowArray* array) {
    *array = {};
    OneBatch& batch = OneBatch::Of(self);
    if (!std::exchange(batch.taken, true)) WriteLevels(batch.levels, *array);
    return 0;
  };
  stream->get_last_error = [](ArrowArrayStream*) -> const char* { return nullptr; };
  stream->release = [](ArrowArrayStream* self) {
    delete &OneBatch::Of(self);
    self->release = nullptr;
  };
  return absl::OkStatus();
}

}  // namespace tensorwise
