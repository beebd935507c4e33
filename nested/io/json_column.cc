#include "tensorwise/nested/io/json_column.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "tensorwise/nested/io/number_text.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

constexpr int64_t kUnknown = -1;
constexpr std::string_view kMixed = "not rectangular: numbers stand beside arrays";

// The whole of the value that starts at `start`.
std::string_view ValueText(const char* start) {
  const char* end = start;
  while (absl::ascii_isalnum(*end) || *end == '.' || *end == '-' || *end == '+') ++end;
  return {start, end};
}

}  // namespace

void JsonColumn::StartItem(const char* place) {
  if (depth_ == 0) {
    member_ = {place};
    if (open_groups_ > 0) ++groups_[open_groups_ - 1].back();
  } else {
    ++counts_[depth_ - 1];
  }
}

void JsonColumn::EndMember() {
  members_.push_back(member_);
  extents_.insert(extents_.end(), shape_.begin(), shape_.begin() + member_.rank);
}

absl::Status JsonColumn::StartArray(const char* place) {
  StartItem(place);
  if (open_groups_ < groups_.size()) {
    groups_[open_groups_++].push_back(0);
    return absl::OkStatus();
  }
  if (depth_ == member_.rank) {
    if (member_.has_values) return Error(place, kMixed);
    if (depth_ == kMaxRank)
      return Error(place, fmt::format("the rank is over the limit of {}", kMaxRank));
    shape_[member_.rank++] = kUnknown;
  }
  counts_[depth_++] = 0;
  return absl::OkStatus();
}

absl::Status JsonColumn::EndArray(const char* place) {
  if (depth_ == 0) {
    --open_groups_;
    return absl::OkStatus();
  }
  const int axis = --depth_;
  if (shape_[axis] != kUnknown && shape_[axis] != counts_[axis]) {
    return Error(place, fmt::format("not rectangular: axis {} has extent {} and then {}", axis,
                                    shape_[axis], counts_[axis]));
  }
  shape_[axis] = counts_[axis];
  if (depth_ == 0) EndMember();
  return absl::OkStatus();
}

absl::Status JsonColumn::Scalar(std::string_view text) {
  if (open_groups_ < groups_.size()) {
    return Error(text.data(),
                 fmt::format("expected an array for a group of level {} but found {:.40}",
                             open_groups_, text));
  }
  StartItem(text.data());
  if (depth_ != member_.rank) return Error(text.data(), kMixed);
  member_.has_values = true;
  values_.push_back(text.data());
  if (spelt_dtype_ != DType::kFloat64) spelt_dtype_ = std::max(spelt_dtype_, SpeltDType(text));
  if (depth_ == 0) EndMember();
  return absl::OkStatus();
}

absl::Status JsonColumn::Error(int64_t member, const char* place, std::string_view message) const {
  if (item_.empty()) return file_.ErrorAt(place, message);
  return file_.ErrorAt(place, fmt::format("{}{} {}: {}", label_, item_, member, message));
}

absl::StatusOr<int> JsonColumn::Rank() const {
  if (members_.empty()) return 1;
  auto model = std::ranges::find(members_, true, &Member::has_values);
  if (model == members_.end()) model = std::ranges::max_element(members_, {}, &Member::rank);
  for (int64_t index = 0; index < members(); ++index) {
    const Member& member = members_[index];
    if (member.has_values ? member.rank == model->rank : member.rank <= model->rank) continue;
    return Error(index, member.start,
                 fmt::format("its rank is {} but that of {} {} is {}", member.rank, item_,
                             model - members_.begin(), model->rank));
  }
  return model->rank;
}

// [members, rank], with the extents that empty arrays hide filled in.
std::vector<int64_t> JsonColumn::FullExtents(int rank) const {
  Shape common(rank, kUnknown);
  auto shown = extents_.begin();
  for (const Member& member : members_) {
    for (int axis = 0; axis < member.rank; ++axis, ++shown) {
      common[axis] = common[axis] == kUnknown || common[axis] == *shown ? *shown : 0;
    }
  }
  std::vector<int64_t> extents;
  extents.reserve(members_.size() * rank);
  shown = extents_.begin();
  for (const Member& member : members_) {
    for (int axis = 0; axis < rank; ++axis) {
      extents.push_back(axis < member.rank ? *shown++ : common[axis]);
    }
  }
  return extents;
}

absl::StatusOr<NestedTensor> JsonColumn::Finish(const LoadOptions& options) const {
  TW_ASSIGN_OR_RETURN(const int rank, Rank());
  int64_t culprit = -1;
  absl::StatusOr<InferredLayout> layout =
      InferLayout(members(), rank, FullExtents(rank), options.ragged, &culprit);
  if (!layout.ok()) {
    const std::string message = label_ + std::string(layout.status().message());
    if (culprit >= 0) return file_.ErrorAt(members_[culprit].start, message);
    return Labelled(file_.path, {layout.status().code(), message});
  }

  const DType dtype = options.dtype.value_or(values_.empty() ? DType::kFloat64 : spelt_dtype_);
  TW_ASSIGN_OR_RETURN(NestedTensor nested,
                      NestedTensor::Allocate(dtype, members(), layout->member_shape, layout->axes));
  TW_CHECK(nested.values().size() == std::ssize(values_));
  void* data = nested.values().mutable_data();
  for (int64_t index = 0; index < std::ssize(values_); ++index) {
    const absl::Status status = ParseElement(ValueText(values_[index]), dtype, data, index);
    if (status.ok()) continue;
    int64_t member = 0;
    while (nested.ElementOffset(member + 1) <= index) ++member;
    const bool guessed = !options.dtype && dtype == DType::kInt64;
    return Error(member, values_[index],
                 std::string(status.message()) + (guessed ? "; name a dtype that holds it" : ""));
  }

  std::vector<RaggedAxis> levels;
  for (const std::vector<int64_t>& lengths : groups_) {
    TW_ASSIGN_OR_RETURN(RaggedAxis level, RaggedAxis::FromLengths(lengths));
    levels.push_back(std::move(level));
  }
  return nested.WithGroups(levels);
}

absl::StatusOr<Tensor> JsonColumn::FinishAsRows(std::optional<DType> dtype) const {
  TW_ASSIGN_OR_RETURN(const NestedTensor rows, Finish({dtype}));
  Shape shape = members_.empty() ? Shape() : rows.ShapeOf(0);
  for (int64_t row = 1; row < members(); ++row) {
    if (rows.ShapeOf(row) == shape) continue;
    return file_.ErrorAt(members_[row].start,
                         fmt::format("row {} has shape {} but row 0 has {}", row,
                                     ShapeText(rows.ShapeOf(row)), ShapeText(shape)));
  }
  shape.insert(shape.begin(), members());
  return rows.values().Reshape(shape);
}

}  // namespace tensorwise
