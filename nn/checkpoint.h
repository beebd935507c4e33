// The tensors of a model's folder, in one safetensors file or in shards.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "tensorwise/nested/io/files.h"

namespace tensorwise::nn {

absl::Status CheckFolder(const std::string& folder);

// Names are asked for as a base model has them. In the files they may start with `prefix`, as in a
// model with a head, and end in "gamma" and "beta" for "weight" and "bias".
class Checkpoint {
 public:
  static absl::StatusOr<Checkpoint> Open(const std::filesystem::path& folder,
                                         const std::string& prefix);

  bool Has(const std::string& name) const { return tensors_.contains(name); }
  // Of a tensor that must have that axis, and elements.
  absl::StatusOr<int64_t> Extent(const std::string& name, int axis) const;
  // As float32.
  absl::StatusOr<Tensor> Load(const std::string& name, const Shape& shape) const;

 private:
  struct Entry {
    DataFile file;
    std::string path;
    // In the file.
    std::string name;
  };

  absl::Status AddFile(const std::string& path, const std::string& prefix);
  absl::StatusOr<Value> Stored(const std::string& name) const;

  std::string folder_;
  std::map<std::string, Entry> tensors_;
};

}  // namespace tensorwise::nn
