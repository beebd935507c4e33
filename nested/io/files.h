// Loading and saving: .npy, .npz, .safetensors, .json and .jsonl. docs/files.md has the formats.
//
//   absl::Status saved = Save("x.safetensors", x);
//   absl::StatusOr<Value> x = Load("x.safetensors");
//
//   absl::StatusOr<DataFile> model = DataFile::Open("model.safetensors");
//   absl::StatusOr<Value> weight = model->Load("dense.weight", {.dtype = DType::kFloat32});
//
// Every error names the file. Bad contents are InvalidArgument. A failure of the system has the
// code that Abseil gives its errno, such as NotFound.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/nested/value.h"

namespace tensorwise {

// By default, a value is loaded as it was saved, and JSON as members.
struct LoadOptions {
  // Every element must fit, though a float may round. Changing the dtype makes a copy.
  std::optional<DType> dtype;
  // As in NestedTensor::FromList.
  std::optional<std::vector<int>> ragged;
  // The levels of groups. With any, an item is a group: that many axes deep, it holds members.
  std::optional<int> groups;
  // True makes the rows of an array members, as `ragged` and `groups` also do. False stacks
  // members, which must have one shape, into an array.
  std::optional<bool> nested;
};

// A file that is open for loading. Cheap to copy and safe to use from many threads. What it loads
// is on the CPU, and outlives it.
//
// A safetensors file is mapped once, and its values are read-only views of the mapping. Nothing may
// rewrite it in place while they live, nor any file while it is open. `Save` never does.
class DataFile {
 public:
  struct Field {
    std::string name;
    LoadOptions options;
    bool required = true;
  };

  // The first bytes tell a binary format. Other files are JSON: one array if named *.json, and
  // otherwise one item a line. `path` may be a pipe.
  static absl::StatusOr<DataFile> Open(const std::string& path);

  // In the file's order; for JSON records, those of the first. Empty if the file holds one value
  // that has no name.
  const std::vector<std::string>& names() const;

  // The file's only value.
  absl::StatusOr<Value> Load(const LoadOptions& options = {}) const;

  // The value of that name. No other is read, so no other's dtype matters.
  absl::StatusOr<Value> Load(std::string_view name, const LoadOptions& options = {}) const;

  // Several, in one pass over JSON records. Those that are absent and not required are left out.
  absl::StatusOr<std::map<std::string, Value>> LoadFields(absl::Span<const Field> fields) const;

 private:
  struct State;
  explicit DataFile(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

// Opens a file and loads its only value.
absl::StatusOr<Value> Load(const std::string& path, const LoadOptions& options = {});

using NamedValue = std::pair<std::string, Value>;

// Write in the format that the extension names, from any device. Only safetensors keeps everything.
// The file is replaced whole or not at all, and may be the one that the values were loaded from.
absl::Status Save(const std::string& path, const Value& value);
absl::Status Save(const std::string& path, absl::Span<const NamedValue> values);

}  // namespace tensorwise
