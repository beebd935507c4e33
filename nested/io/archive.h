// Values as named arrays, which is how both safetensors and .npz hold them. A nested tensor is
// several arrays, its parts; docs/files.md specifies them. Not installed.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwise/nested/io/binary.h"
#include "tensorwise/nested/io/files.h"

namespace tensorwise {

class Archive {
 public:
  // Reads no array.
  static absl::StatusOr<Archive> Of(ArrayFile file);

  // As in DataFile.
  const std::vector<std::string>& names() const { return names_; }
  // True also of a nested tensor's parts, which `names` leaves out.
  bool Has(const std::string& name) const { return HasArray(name) || IsNested(name + "."); }

  // For a name that it has.
  absl::StatusOr<Value> Load(const std::string& name, const LoadOptions& options) const;
  // If there are no names.
  absl::StatusOr<Value> LoadUnnamed(const LoadOptions& options) const;

 private:
  bool HasArray(const std::string& name) const { return indices_.contains(name); }
  // A `prefix` is empty, or a name and a dot.
  bool IsNested(const std::string& prefix) const;
  std::vector<std::string> PartsOf(const std::string& prefix) const;
  bool IsList() const;

  absl::StatusOr<Tensor> Read(const std::string& name) const;
  absl::StatusOr<Tensor> ReadIntegers(const std::string& name, int rank) const;
  absl::StatusOr<RaggedAxis> ReadAxis(const std::string& name) const;
  absl::StatusOr<NestedTensor> ReadMembers(const std::string& prefix) const;
  absl::StatusOr<NestedTensor> ReadNested(const std::string& prefix) const;
  absl::StatusOr<NestedTensor> ReadList(std::optional<DType> dtype) const;

  ArrayFile file_;
  std::map<std::string, size_t> indices_;
  bool versioned_ = false;
  std::vector<std::string> names_;
};

struct ArchiveContents {
  NamedArrays arrays;
  Metadata metadata;
};

// `values` are on the CPU, and have different names or are one with an empty name.
absl::StatusOr<ArchiveContents> SplitIntoArrays(absl::Span<const NamedValue> values);

}  // namespace tensorwise
