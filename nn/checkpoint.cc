#include "tensorwise/nn/checkpoint.h"

#include <set>

#include "absl/strings/str_replace.h"
#include "fmt/ranges.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/nn/config.h"

namespace tensorwise::nn {

absl::Status CheckFolder(const std::string& folder) {
  if (std::error_code error;
      folder.find('\0') != std::string::npos || !std::filesystem::is_directory(folder, error)) {
    return absl::NotFoundError(
        fmt::format("'{}' is not a folder; a model on a hub must be downloaded first", folder));
  }
  return absl::OkStatus();
}

absl::StatusOr<Checkpoint> Checkpoint::Open(const std::filesystem::path& folder,
                                            const std::string& prefix) {
  constexpr const char* kWhole = "model.safetensors";
  constexpr const char* kIndex = "model.safetensors.index.json";
  std::set<std::string> files;
  if (Exists(folder / kWhole)) {
    files = {kWhole};
  } else if (Exists(folder / kIndex)) {
    TW_ASSIGN_OR_RETURN(Config index, Config::Read(folder / kIndex));
    for (const auto& [tensor, file] : index.Table("weight_map")) files.insert(file);
    TW_RETURN_IF_ERROR(index.status());
  } else {
    return absl::NotFoundError(fmt::format("{} has neither {} nor {}, and no other format is read",
                                           folder.string(), kWhole, kIndex));
  }
  Checkpoint checkpoint;
  checkpoint.folder_ = folder.string();
  for (const std::string& file : files) {
    TW_RETURN_IF_ERROR(checkpoint.AddFile((folder / file).string(), prefix));
  }
  return checkpoint;
}

absl::Status Checkpoint::AddFile(const std::string& path, const std::string& prefix) {
  TW_ASSIGN_OR_RETURN(const DataFile file, DataFile::Open(path));
  for (const std::string& name : file.names()) {
    const std::string plain =
        absl::StrReplaceAll(name.substr(name.starts_with(prefix) ? prefix.size() : 0),
                            {{".gamma", ".weight"}, {".beta", ".bias"}});
    const auto [entry, added] = tensors_.emplace(plain, Entry{file, path, name});
    if (!added) {
      return Invalid("{}: '{}' repeats '{}' of {}", path, name, entry->second.name,
                     entry->second.path);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Value> Checkpoint::Stored(const std::string& name) const {
  if (!Has(name)) return Invalid("{}: the tensor '{}' is missing", folder_, name);
  const Entry& entry = tensors_.at(name);
  return entry.file.Load(entry.name, {.nested = false});
}

absl::StatusOr<int64_t> Checkpoint::Extent(const std::string& name, int axis) const {
  TW_ASSIGN_OR_RETURN(const Value value, Stored(name));
  const Tensor& tensor = value.tensor();
  if (tensor.rank() > axis && tensor.size() > 0) return tensor.shape()[axis];
  return Invalid("{}: '{}' cannot have the shape [{}]", folder_, name,
                 fmt::join(tensor.shape(), ", "));
}

absl::StatusOr<Tensor> Checkpoint::Load(const std::string& name, const Shape& shape) const {
  TW_ASSIGN_OR_RETURN(Value value, Stored(name));
  const Entry& entry = tensors_.at(name);
  if (value.tensor().shape() != shape) {
    return Invalid("{}: '{}' has the shape [{}], but the model needs [{}]", entry.path, entry.name,
                   fmt::join(value.tensor().shape(), ", "), fmt::join(shape, ", "));
  }
  if (!IsFloat(value.dtype())) {
    return Invalid("{}: '{}' is {}, and quantised weights are not supported", entry.path,
                   entry.name, DTypeName(value.dtype()));
  }
  TW_ASSIGN_OR_RETURN(value,
                      entry.file.Load(entry.name, {.dtype = DType::kFloat32, .nested = false}));
  return value.tensor();
}

}  // namespace tensorwise::nn
