// The members of NestedTensor that copy values.
#include <algorithm>
#include <cstddef>
#include <utility>

#include "tensorwise/nested/accelerator.h"
#include "tensorwise/nested/element.h"
#include "tensorwise/nested/format.h"
#include "tensorwise/nested/nested_tensor.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

// Fills a fresh tensor from its start, out of tensors on its device.
class Appender {
 public:
  explicit Appender(const Tensor& target)
      : device_(target.device()),
        next_(static_cast<std::byte*>(target.mutable_data())),
        width_(SizeOf(target.dtype())) {}

  // The elements of `source` in [begin, end).
  void Copy(const Tensor& source, int64_t begin, int64_t end) {
    Append(device_, static_cast<const std::byte*>(source.data()) + begin * width_,
           (end - begin) * width_);
  }

  // `element` is on the CPU.
  void Repeat(const void* element, int64_t count) {
    if (count == 0) return;
    const std::byte* first = next_;
    const int64_t bytes = count * width_;
    Append(Device(), element, width_);
    for (int64_t done = width_; done < bytes; done *= 2) {
      Append(device_, first, std::min(done, bytes - done));
    }
  }

  void Skip(int64_t count) { next_ += count * width_; }

  // Of all the copies so far.
  const absl::Status& status() const { return status_; }

 private:
  void Append(Device from_device, const void* from, int64_t bytes) {
    if (status_.ok()) status_ = CopyBytes(device_, next_, from_device, from, bytes);
    next_ += bytes;
  }

  Device device_;
  std::byte* next_;
  int64_t width_;
  absl::Status status_;
};

// Writes members into a padded tensor, touching each of its elements once. With a null `fill`, it
// leaves the gaps as they are.
class Padder {
 public:
  Padder(const NestedTensor& source, const Tensor& padded, const void* fill)
      : values_(source.values()),
        next_(source.ElementOffset(0)),
        padded_(padded.shape()),
        fill_(fill),
        appender_(padded) {
    for (int axis = 0; axis < source.rank(); ++axis) {
      if (source.member_shape()[axis] == kRagged) last_ragged_ = axis;
    }
  }

  // Appends the part of a member from `axis` inwards, which takes `room` elements when padded.
  void Append(const Shape& shape, int axis, int64_t room) {
    const int64_t stride = room / padded_[axis + 1];
    const int64_t used = shape[axis] * stride;
    if (axis == last_ragged_) {
      appender_.Copy(values_, next_, next_ + used);
      next_ += used;
    } else {
      for (int64_t i = 0; i < shape[axis]; ++i) Append(shape, axis + 1, stride);
    }
    fill_ != nullptr ? appender_.Repeat(fill_, room - used) : appender_.Skip(room - used);
  }

  const absl::Status& status() const { return appender_.status(); }

 private:
  const Tensor& values_;
  int64_t next_;
  const Shape& padded_;
  const void* fill_;
  Appender appender_;
  int last_ragged_ = 0;
};

int64_t* WriteLengths(const RaggedAxis& axis, int64_t* out) {
  for (int64_t member = 0; member < axis.members(); ++member) *out++ = axis.length(member);
  return out;
}

// Writes every member's extent on `axis`, and returns the end of what it wrote.
int64_t* WriteExtents(const NestedTensor& nested, int axis, int64_t* out) {
  const Shape& shape = nested.member_shape();
  if (shape[axis] != kRagged) return std::fill_n(out, nested.members(), shape[axis]);
  return WriteLengths(nested.ragged_axes()[std::count(&shape[0], &shape[axis], kRagged)], out);
}

absl::StatusOr<std::vector<RaggedAxis>> JoinGroups(absl::Span<const NestedTensor> parts) {
  const size_t levels = parts[0].groups().size();
  for (size_t i = 1; i < parts.size(); ++i) {
    if (parts[i].groups().size() == levels) continue;
    return Invalid("part {}: its levels of groups number {} but those of part 0 number {}", i,
                   parts[i].groups().size(), levels);
  }
  std::vector<RaggedAxis> joined;
  for (size_t level = 0; level < levels; ++level) {
    int64_t groups = 0;
    for (const NestedTensor& part : parts) groups += part.groups()[level].members();
    const auto write = [&](absl::Span<int64_t> lengths) {
      int64_t* next = lengths.data();
      for (const NestedTensor& part : parts) next = WriteLengths(part.groups()[level], next);
    };
    TW_ASSIGN_OR_RETURN(RaggedAxis axis, MakeAxis(groups, write));
    joined.push_back(std::move(axis));
  }
  return joined;
}

// `items` are tensors or nested tensors, each called `what`.
template <typename T>
absl::Status CheckAlike(absl::Span<const T> items, const char* what) {
  for (size_t i = 1; i < items.size(); ++i) {
    if (items[i].dtype() != items[0].dtype()) {
      return Invalid("{0} {1}: its dtype is {2} but that of {0} 0 is {3}", what, i,
                     items[i].dtype(), items[0].dtype());
    }
    if (items[i].device() != items[0].device()) {
      return Invalid("{0} {1}: it is on {2} but {0} 0 is on {3}", what, i, items[i].device().name(),
                     items[0].device().name());
    }
    if (items[i].rank() != items[0].rank()) {
      return Invalid("{0} {1}: its rank is {2} but that of {0} 0 is {3}", what, i, items[i].rank(),
                     items[0].rank());
    }
  }
  return absl::OkStatus();
}

}  // namespace

// NOLINTBEGIN(performance-unnecessary-value-param): callers pass a temporary or nothing.
absl::StatusOr<NestedTensor> NestedTensor::FromList(absl::Span<const Tensor> members,
                                                    std::optional<std::vector<int>> ragged) {
  // NOLINTEND(performance-unnecessary-value-param)
  TW_RETURN_IF_ERROR(CheckAlike(members, "member"));
  const DType dtype = members.empty() ? DType::kFloat64 : members[0].dtype();
  const int rank = members.empty() ? 1 : members[0].rank();
  if (rank > kMaxRank) return Invalid("rank {} is over the limit of {}", rank, kMaxRank);
  const int64_t count = std::ssize(members);
  TW_ASSIGN_OR_RETURN(const Tensor shapes, Tensor::Allocate(DType::kInt64, {count, rank}));
  int64_t* next = shapes.mutable_elements<int64_t>().data();
  for (const Tensor& member : members) next = std::ranges::copy(member.shape(), next).out;

  TW_ASSIGN_OR_RETURN(InferredLayout layout,
                      InferLayout(count, rank, shapes.elements<int64_t>(), ragged));
  TW_ASSIGN_OR_RETURN(NestedTensor result,
                      Allocate(dtype, count, std::move(layout.member_shape), std::move(layout.axes),
                               members.empty() ? Device() : members[0].device()));
  Appender appender(result.values());
  for (const Tensor& member : members) appender.Copy(member, 0, member.size());
  TW_RETURN_IF_ERROR(appender.status());
  return result;
}

absl::StatusOr<NestedTensor> NestedTensor::FromPadded(const Tensor& padded,
                                                      absl::Span<const int64_t> lengths) {
  const Shape& shape = padded.shape();
  if (padded.rank() < 2) {
    return Invalid("padded data must be [members, rows, ...], not {}", ShapeText(shape));
  }
  const int64_t members = shape[0];
  if (std::ssize(lengths) != members) {
    return Invalid("there are {} lengths for {} members", lengths.size(), members);
  }
  for (int64_t member = 0; member < members; ++member) {
    if (lengths[member] < 0) break;  // The axis reports it.
    if (lengths[member] > shape[1]) {
      return Invalid("member {}: length {} is over the padded length {}", member, lengths[member],
                     shape[1]);
    }
  }
  TW_ASSIGN_OR_RETURN(const RaggedAxis axis, RaggedAxis::FromLengths(lengths));
  Shape member_shape(shape.begin() + 1, shape.end());
  member_shape[0] = kRagged;
  TW_ASSIGN_OR_RETURN(
      NestedTensor result,
      Allocate(padded.dtype(), members, std::move(member_shape), {axis}, padded.device()));
  Appender appender(result.values());
  for (int64_t member = 0; member < members; ++member) {
    const int64_t first = member * shape[1] * result.unit_;
    appender.Copy(padded, first, first + axis.length(member) * result.unit_);
  }
  TW_RETURN_IF_ERROR(appender.status());
  return result;
}

absl::StatusOr<NestedTensor> NestedTensor::Concatenate(absl::Span<const NestedTensor> parts) {
  if (parts.empty()) return Invalid("there is nothing to concatenate");
  TW_RETURN_IF_ERROR(CheckAlike(parts, "part"));
  Shape member_shape = parts[0].member_shape_;
  int64_t members = 0;
  for (const NestedTensor& part : parts) {
    if (__builtin_add_overflow(members, part.members_, &members)) {
      return absl::ResourceExhaustedError("the number of members overflows int64");
    }
    for (int axis = 0; axis < part.rank(); ++axis) {
      if (part.member_shape_[axis] != member_shape[axis]) member_shape[axis] = kRagged;
    }
  }
  TW_ASSIGN_OR_RETURN(const std::vector<RaggedAxis> groups, JoinGroups(parts));

  Axes axes;
  for (int axis = 0; axis < parts[0].rank(); ++axis) {
    if (member_shape[axis] != kRagged) continue;
    const auto write = [&](absl::Span<int64_t> lengths) {
      int64_t* next = lengths.data();
      for (const NestedTensor& part : parts) next = WriteExtents(part, axis, next);
    };
    TW_ASSIGN_OR_RETURN(RaggedAxis joined, MakeAxis(members, write));
    axes.push_back(std::move(joined));
  }
  TW_ASSIGN_OR_RETURN(NestedTensor result,
                      Allocate(parts[0].dtype(), members, std::move(member_shape), std::move(axes),
                               parts[0].device()));
  Appender appender(result.values());
  for (const NestedTensor& part : parts) {
    appender.Copy(part.values_, part.ElementOffset(0), part.ElementOffset(part.members_));
  }
  TW_RETURN_IF_ERROR(appender.status());
  return result.WithGroups(groups);
}

absl::StatusOr<NestedTensor> NestedTensor::To(Device device) const {
  if (device == this->device()) return *this;
  TW_ASSIGN_OR_RETURN(NestedTensor result,
                      Allocate(dtype(), members_, member_shape_, axes_, device));
  const Tensor members = values_.View(ElementOffset(0), {}, result.values_.size());
  TW_RETURN_IF_ERROR(
      CopyBytes(device, result.values_.data_, this->device(), members.data(), members.byte_size()));
  result.groups_ = groups_;
  return result;
}

absl::StatusOr<NestedTensor> NestedTensor::Take(absl::Span<const int64_t> indices) const {
  const int64_t count = std::ssize(indices);
  for (int64_t i = 0; i < count; ++i) {
    if (indices[i] < 0 || indices[i] >= members_) {
      return Invalid("index {}: member {} is out of range for {} members", i, indices[i], members_);
    }
  }
  Axes axes;
  for (const RaggedAxis& axis : axes_) {
    const auto write = [&](absl::Span<int64_t> lengths) {
      for (int64_t i = 0; i < count; ++i) lengths[i] = axis.length(indices[i]);
    };
    TW_ASSIGN_OR_RETURN(RaggedAxis taken, MakeAxis(count, write));
    axes.push_back(std::move(taken));
  }
  TW_ASSIGN_OR_RETURN(NestedTensor result,
                      Allocate(dtype(), count, member_shape_, std::move(axes), device()));
  Appender appender(result.values());
  for (int64_t index : indices) {
    appender.Copy(values_, ElementOffset(index), ElementOffset(index + 1));
  }
  TW_RETURN_IF_ERROR(appender.status());
  return result;
}

absl::StatusOr<Tensor> NestedTensor::ToPadded(Number fill) const {
  alignas(uint64_t) std::byte element[sizeof(uint64_t)];
  if (!StoreElement(fill, dtype(), element, 0)) {
    return Invalid("the fill value {} does not fit {}", fill, dtype());
  }
  Shape shape = {members_};
  const RaggedAxis* axis = axes_.data();
  for (int64_t extent : member_shape_) {
    shape.push_back(extent == kRagged ? (axis++)->max_length() : extent);
  }
  TW_ASSIGN_OR_RETURN(Tensor padded, Tensor::Allocate(dtype(), shape, device()));
  Appender whole(padded);
  if (axes_.empty()) {
    whole.Copy(values_, 0, padded.size());
  } else if (padded.size() > 0) {
    // A GPU takes a few large copies far sooner than many small ones.
    if (!device().is_cpu()) whole.Repeat(element, padded.size());
    Padder padder(*this, padded, device().is_cpu() ? element : nullptr);
    for (int64_t m = 0; m < members_; ++m) padder.Append(ShapeOf(m), 0, padded.size() / members_);
    TW_RETURN_IF_ERROR(padder.status());
  }
  TW_RETURN_IF_ERROR(whole.status());
  return padded;
}

}  // namespace tensorwise
