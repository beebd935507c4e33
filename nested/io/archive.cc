#include "tensorwise/nested/io/archive.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "tensorwise/nested/format.h"
#include "tensorwise/nested/io/convert.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

constexpr char kVersionKey[] = "tensorwise.version";
constexpr char kVersion[] = "1";
constexpr char kUnnamedKey[] = "tensorwise.unnamed";

constexpr char kValuesPart[] = "values";
constexpr char kOffsetsPart[] = "offsets";
constexpr char kShapesPart[] = "shapes";
constexpr char kMemberShapePart[] = "member_shape";

std::string GroupsPart(const std::string& prefix, size_t level) {
  return fmt::format("{}groups.{}", prefix, level);
}

// As np.savez names an argument by position.
std::string ListEntry(size_t index) { return fmt::format("arr_{}", index); }

// Members that lie one after another in `values`, each with a row of `shapes`.
absl::StatusOr<NestedTensor> FromShapes(const Tensor& values, const Shape& member_shape,
                                        const Tensor& shapes) {
  const int64_t members = shapes.shape()[0];
  const int rank = std::ssize(member_shape);
  if (rank == 0 || rank > kMaxRank || shapes.shape()[1] != rank) {
    return Invalid("shapes of shape {} do not suit members of rank {}", ShapeText(shapes.shape()),
                   rank);
  }
  std::vector<int> ragged;
  for (int axis = 0; axis < rank; ++axis) {
    if (member_shape[axis] == kRagged) ragged.push_back(axis);
  }
  TW_ASSIGN_OR_RETURN(const InferredLayout layout,
                      InferLayout(members, rank, shapes.elements<int64_t>(), ragged));
  if (members > 0 && layout.member_shape != member_shape) {
    return Invalid("the shapes are {} but the member shape is {}",
                   MemberShapeText(layout.member_shape), MemberShapeText(member_shape));
  }
  return NestedTensor::Create(values, members, member_shape, layout.axes);
}

absl::StatusOr<Tensor> OffsetsFromZero(const RaggedAxis& axis) {
  TW_ASSIGN_OR_RETURN(const RaggedAxis rebased, axis.Rebased());
  return Tensor::Borrow(DType::kInt64, {axis.members() + 1}, rebased.offsets().data(),
                        std::make_shared<RaggedAxis>(rebased));
}

absl::Status AddParts(const std::string& prefix, const NestedTensor& nested, NamedArrays& arrays) {
  const auto add = [&](std::string name, const absl::StatusOr<Tensor>& part) {
    if (part.ok()) arrays.emplace_back(std::move(name), *part);
    return part.status();
  };
  const Shape& member_shape = nested.member_shape();
  const NestedTensor::Axes& axes = nested.ragged_axes();
  if (axes.empty() && nested.rank() < kMaxRank) {
    arrays.emplace_back(prefix + kValuesPart, nested.values());
  } else if (axes.size() == 1 && member_shape[0] == kRagged) {
    const absl::Span<const int64_t> offsets = axes[0].offsets();
    TW_RETURN_IF_ERROR(add(prefix + kValuesPart, nested.values().Rows(offsets[0], offsets.back())));
    TW_RETURN_IF_ERROR(add(prefix + kOffsetsPart, OffsetsFromZero(axes[0])));
  } else {
    TW_ASSIGN_OR_RETURN(const Tensor offsets,
                        Tensor::Allocate(DType::kInt64, {nested.members() + 1}));
    for (int64_t m = 0; m <= nested.members(); ++m) {
      offsets.mutable_elements<int64_t>()[m] = nested.ElementOffset(m) - nested.ElementOffset(0);
    }
    TW_RETURN_IF_ERROR(add(prefix + kValuesPart, UsedValues(nested)));
    arrays.emplace_back(prefix + kOffsetsPart, offsets);
    TW_RETURN_IF_ERROR(add(prefix + kShapesPart, nested.shapes()));
  }
  arrays.emplace_back(prefix + kMemberShapePart,
                      Tensor::Of(std::vector(member_shape.begin(), member_shape.end())));
  for (size_t level = 0; level < nested.groups().size(); ++level) {
    TW_RETURN_IF_ERROR(add(GroupsPart(prefix, level), OffsetsFromZero(nested.groups()[level])));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Archive> Archive::Of(ArrayFile file) {
  Archive archive;
  archive.file_ = std::move(file);
  const auto& [arrays, metadata, read] = archive.file_;
  const auto version = metadata.find(kVersionKey);
  archive.versioned_ = version != metadata.end();
  if (archive.versioned_ && version->second != kVersion) {
    return Invalid("its format is version {:.20} but this Tensorwise reads version {}; upgrade",
                   version->second, kVersion);
  }
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (!archive.indices_.emplace(arrays[i], i).second) {
      return Invalid("two arrays are named '{}'", arrays[i]);
    }
  }
  const bool nested = archive.IsNested("");
  const size_t parts = nested ? archive.PartsOf("").size() : archive.indices_.count(kValuesPart);
  if (archive.versioned_ && metadata.contains(kUnnamedKey)) {
    if (parts > 0 && parts == arrays.size()) return archive;
    return Invalid("its arrays are not the parts of one value");
  }
  if (!archive.versioned_ && ((nested && parts == arrays.size()) || archive.IsList())) {
    return archive;
  }

  // A nested tensor is listed in the place of its values.
  std::vector<std::optional<std::string>> listed(arrays.begin(), arrays.end());
  const std::string ending = std::string(".") + kValuesPart;
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (!arrays[i].ends_with(ending)) continue;
    const std::string name = arrays[i].substr(0, arrays[i].size() - ending.size());
    if (archive.HasArray(name) || !archive.IsNested(name + ".")) continue;
    for (const std::string& part : archive.PartsOf(name + ".")) {
      listed[archive.indices_[part]].reset();
    }
    listed[i] = name;
  }
  for (const std::optional<std::string>& name : listed) {
    if (name) archive.names_.push_back(*name);
  }
  return archive;
}

bool Archive::IsNested(const std::string& prefix) const {
  return HasArray(prefix + kValuesPart) &&
         (HasArray(prefix + kMemberShapePart) || (!versioned_ && HasArray(prefix + kOffsetsPart)));
}

std::vector<std::string> Archive::PartsOf(const std::string& prefix) const {
  std::vector<std::string> parts;
  for (const char* part : {kValuesPart, kOffsetsPart, kShapesPart, kMemberShapePart}) {
    if (HasArray(prefix + part)) parts.push_back(prefix + part);
  }
  for (size_t level = 0; HasArray(GroupsPart(prefix, level)); ++level) {
    parts.push_back(GroupsPart(prefix, level));
  }
  return parts;
}

bool Archive::IsList() const {
  for (size_t i = 0; i < indices_.size(); ++i) {
    if (!HasArray(ListEntry(i))) return false;
  }
  return true;
}

absl::StatusOr<Tensor> Archive::Read(const std::string& name) const {
  if (!HasArray(name)) return Invalid("'{}' is missing", name);
  TW_ASSIGN_OR_RETURN(const Tensor tensor,
                      Labelled("'" + name + "'", file_.read(indices_.at(name))));
  return WithPlainBools(tensor);
}

absl::StatusOr<Tensor> Archive::ReadIntegers(const std::string& name, int rank) const {
  TW_ASSIGN_OR_RETURN(const Tensor tensor, Read(name));
  if (tensor.rank() != rank) {
    return Invalid("'{}' must have rank {}, not shape {}", name, rank, ShapeText(tensor.shape()));
  }
  return Labelled("'" + name + "'", ConvertDType(tensor, DType::kInt64));
}

absl::StatusOr<RaggedAxis> Archive::ReadAxis(const std::string& name) const {
  TW_ASSIGN_OR_RETURN(const Tensor offsets, ReadIntegers(name, 1));
  return Labelled("'" + name + "'", RaggedAxis::FromOffsets(offsets.elements<int64_t>()));
}

absl::StatusOr<NestedTensor> Archive::ReadMembers(const std::string& prefix) const {
  TW_ASSIGN_OR_RETURN(const Tensor values, Read(prefix + kValuesPart));
  const std::string label = "'" + prefix + kValuesPart + "'";
  const bool has_shapes = HasArray(prefix + kShapesPart);
  if (!has_shapes && !HasArray(prefix + kOffsetsPart)) {
    return Labelled(label, NestedTensor::FromStacked(values));
  }
  TW_ASSIGN_OR_RETURN(const RaggedAxis axis, ReadAxis(prefix + kOffsetsPart));
  if (!has_shapes) return Labelled(label, NestedTensor::FromAxis(values, axis));

  TW_ASSIGN_OR_RETURN(const Tensor shapes, ReadIntegers(prefix + kShapesPart, 2));
  TW_ASSIGN_OR_RETURN(const Tensor shape, ReadIntegers(prefix + kMemberShapePart, 1));
  const absl::Span<const int64_t> extents = shape.elements<int64_t>();
  TW_ASSIGN_OR_RETURN(
      NestedTensor nested,
      Labelled(label, FromShapes(values, {extents.begin(), extents.end()}, shapes)));
  bool agree = axis.members() == nested.members();
  for (int64_t m = 0; agree && m <= nested.members(); ++m) {
    agree = axis.offsets()[m] == nested.ElementOffset(m);
  }
  if (agree) return nested;
  return Invalid("'{}{}' do not follow from the shapes", prefix, kOffsetsPart);
}

absl::StatusOr<NestedTensor> Archive::ReadNested(const std::string& prefix) const {
  TW_ASSIGN_OR_RETURN(const NestedTensor nested, ReadMembers(prefix));
  if (const std::string name = prefix + kMemberShapePart; HasArray(name)) {
    TW_ASSIGN_OR_RETURN(const Tensor shape, ReadIntegers(name, 1));
    if (!std::ranges::equal(shape.elements<int64_t>(), nested.member_shape())) {
      return Invalid("'{}' is {:.100} but the other parts make it {}", name,
                     ShapeText(shape.elements<int64_t>()), ShapeText(nested.member_shape()));
    }
  }
  std::vector<RaggedAxis> levels;
  while (HasArray(GroupsPart(prefix, levels.size()))) {
    TW_ASSIGN_OR_RETURN(RaggedAxis level, ReadAxis(GroupsPart(prefix, levels.size())));
    levels.push_back(std::move(level));
  }
  return Labelled("'" + prefix + "groups'", nested.WithGroups(levels));
}

absl::StatusOr<NestedTensor> Archive::ReadList(std::optional<DType> dtype) const {
  std::vector<Tensor> members;
  for (size_t i = 0; i < indices_.size(); ++i) {
    TW_ASSIGN_OR_RETURN(Tensor member, Read(ListEntry(i)));
    members.push_back(std::move(member));
  }
  // np.array([]) is float64 whatever its neighbours are, so an empty member has no say.
  const auto model = std::ranges::find_if(members, &Tensor::size);
  for (size_t i = 0; i < members.size(); ++i) {
    const DType common = dtype.value_or((model != members.end() ? *model : members[0]).dtype());
    if (!dtype && members[i].size() > 0 && members[i].dtype() != common) {
      return Invalid("member {} is {} but member {} is {}; name a dtype for them all", i,
                     members[i].dtype(), model - members.begin(), common);
    }
    TW_ASSIGN_OR_RETURN(members[i],
                        Labelled(fmt::format("member {}", i), ConvertDType(members[i], common)));
  }
  return NestedTensor::FromList(members);
}

absl::StatusOr<Value> Archive::Load(const std::string& name, const LoadOptions& options) const {
  using Loaded = absl::StatusOr<Value>;
  TW_ASSIGN_OR_RETURN(Value value, HasArray(name) ? Loaded(Read(name)) : ReadNested(name + "."));
  return Labelled("'" + name + "'", ApplyOptions(std::move(value), options));
}

absl::StatusOr<Value> Archive::LoadUnnamed(const LoadOptions& options) const {
  const bool nested = IsNested("");
  if (!nested && HasArray(kValuesPart)) return Load(kValuesPart, options);
  // np.savez(file, w) is a list of one member, or the array w to a caller who wants an array.
  if (indices_.size() == 1 && options.nested == false) return Load(ListEntry(0), options);
  TW_ASSIGN_OR_RETURN(NestedTensor members, nested ? ReadNested("") : ReadList(options.dtype));
  return ApplyOptions(std::move(members), options);
}

absl::StatusOr<ArchiveContents> SplitIntoArrays(absl::Span<const NamedValue> values) {
  ArchiveContents contents = {.metadata = {{kVersionKey, kVersion}}};
  for (const auto& [name, value] : values) {
    if (name.empty()) contents.metadata[kUnnamedKey] = "true";
    if (value.is_nested()) {
      TW_RETURN_IF_ERROR(AddParts(name.empty() ? "" : name + ".", value.nested(), contents.arrays));
    } else {
      contents.arrays.emplace_back(name.empty() ? kValuesPart : name, value.tensor());
    }
  }

  // The names must read back as they were given.
  ArrayFile file = {.metadata = contents.metadata};
  for (const auto& array : contents.arrays) file.names.push_back(array.first);
  TW_ASSIGN_OR_RETURN(const Archive archive, Archive::Of(std::move(file)));
  for (size_t i = 0; i < values.size() && !values[i].first.empty(); ++i) {
    if (i < archive.names().size() && archive.names()[i] == values[i].first) continue;
    return Invalid("the name '{}' clashes with the parts of a nested tensor", values[i].first);
  }
  return contents;
}

}  // namespace tensorwise
