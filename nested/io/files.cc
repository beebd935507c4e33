#include "tensorwise/nested/io/files.h"

#include <algorithm>
#include <new>
#include <ostream>
#include <set>
#include <variant>

#include "fmt/ranges.h"
#include "tensorwise/nested/io/archive.h"
#include "tensorwise/nested/io/binary.h"
#include "tensorwise/nested/io/convert.h"
#include "tensorwise/nested/io/json.h"
#include "tensorwise/nested/io/output_file.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

template <typename Work>
auto WithinMemory(const std::string& path, Work work) -> decltype(work()) try {
  return work();
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(fmt::format("{}: its values do not fit in memory", path));
}

absl::Status CheckOptions(const LoadOptions& options) {
  if (options.nested == false && (options.ragged || options.groups)) {
    return Invalid("an array that is not nested has no ragged axes or groups");
  }
  return CheckGroupLevels(options.groups.value_or(0));
}

std::string SomeNames(absl::Span<const std::string> names) {
  constexpr size_t kShown = 20;
  return fmt::format(
      "[{}{}]", fmt::join(names.subspan(0, kShown), ", "),
      names.size() > kShown ? fmt::format(", and {} more", names.size() - kShown) : "");
}

// A copy, since np.save rewrites a file in place, which would pull a mapping from under its reader.
absl::StatusOr<Value> LoadNpy(const Bytes& bytes, const LoadOptions& options) {
  TW_ASSIGN_OR_RETURN(Tensor tensor, ReadNpy(bytes));
  TW_ASSIGN_OR_RETURN(tensor, WithPlainBools(tensor));
  if (!tensor.writable() && options.dtype.value_or(tensor.dtype()) == tensor.dtype()) {
    TW_ASSIGN_OR_RETURN(tensor, tensor.Clone());
  }
  return ApplyOptions(tensor, options);
}

absl::StatusOr<Archive> OpenArchiveAs(FileFormat format, const Bytes& bytes) {
  TW_ASSIGN_OR_RETURN(ArrayFile arrays,
                      format == FileFormat::kNpz ? OpenNpz(bytes) : OpenSafetensors(bytes));
  return Archive::Of(std::move(arrays));
}

absl::Status WriteNpy(absl::Span<const NamedValue> values, std::ostream& out) {
  if (!values[0].first.empty()) return Invalid("a .npy file holds one array; use .npz for several");
  const absl::StatusOr<Value> array = ApplyOptions(values[0].second, {.nested = false});
  if (!array.ok()) {
    return Invalid("{}; use .npz or .safetensors", std::string(array.status().message()));
  }
  const Tensor& tensor = array->tensor();
  TW_ASSIGN_OR_RETURN(const std::string header, NpyHeader(tensor));
  (out << header).write(static_cast<const char*>(tensor.data()), tensor.byte_size());
  return absl::OkStatus();
}

absl::Status WriteAs(FileFormat format, absl::Span<const NamedValue> values, std::ostream& out) {
  if (format == FileFormat::kNpy) return WriteNpy(values, out);
  if (format == FileFormat::kJson || format == FileFormat::kJsonLines) {
    return WriteJsonItems(values, format == FileFormat::kJsonLines, out);
  }
  TW_ASSIGN_OR_RETURN(const ArchiveContents contents, SplitIntoArrays(values));
  const auto write = format == FileFormat::kNpz ? WriteNpz : WriteSafetensors;
  return write(contents.arrays, contents.metadata, out);
}

// As SplitIntoArrays takes them, but on any device.
absl::Status SaveValues(const std::string& path, absl::Span<const NamedValue> values) {
  const std::optional<FileFormat> format = FormatOfName(path);
  if (!format) {
    return Invalid("cannot write {}: name it .safetensors, .npz, .npy, .json or .jsonl", path);
  }
  return WithinMemory(path, [&]() -> absl::Status {
    std::vector<NamedValue> here(values.begin(), values.end());
    for (auto& [name, value] : here) {
      TW_ASSIGN_OR_RETURN(value, value.To(Device()));
    }
    return WriteFile(path, [&](std::ostream& out) { return WriteAs(*format, here, out); });
  });
}

}  // namespace

struct DataFile::State {
  std::string path;
  // The bytes are those of a .npy file.
  std::variant<Bytes, Archive, JsonFile> contents;
  std::vector<std::string> names;
};

absl::StatusOr<DataFile> DataFile::Open(const std::string& path) {
  return WithinMemory(path, [&]() -> absl::StatusOr<DataFile> {
    TW_ASSIGN_OR_RETURN(const Bytes bytes, ReadBytes(path));
    const FileFormat format =
        FormatOfBytes(bytes.view).value_or(FormatOfName(path).value_or(FileFormat::kJsonLines));
    const auto state = std::make_shared<State>();
    state->path = path;
    if (format == FileFormat::kNpy) {
      state->contents = bytes;
    } else if (format == FileFormat::kNpz || format == FileFormat::kSafetensors) {
      TW_ASSIGN_OR_RETURN(Archive archive, Labelled(path, OpenArchiveAs(format, bytes)));
      state->names = archive.names();
      state->contents = std::move(archive);
    } else {
      TW_ASSIGN_OR_RETURN(TextFile text, TextFile::Decode(path, bytes.view));
      TW_ASSIGN_OR_RETURN(JsonFile json,
                          JsonFile::Of(std::move(text), format == FileFormat::kJsonLines));
      state->names = json.names();
      state->contents = std::move(json);
    }
    return DataFile(state);
  });
}

const std::vector<std::string>& DataFile::names() const { return state_->names; }

absl::StatusOr<Value> DataFile::Load(const LoadOptions& options) const {
  const std::string& path = state_->path;
  TW_RETURN_IF_ERROR(Labelled(path, CheckOptions(options)));
  if (names().size() == 1) return Load(names()[0], options);
  if (!names().empty()) {
    return Invalid("{}: it holds several values, so name one of {}", path, SomeNames(names()));
  }
  return WithinMemory(path, [&]() -> absl::StatusOr<Value> {
    if (const auto* json = std::get_if<JsonFile>(&state_->contents)) return json->Load(options);
    const auto* archive = std::get_if<Archive>(&state_->contents);
    return Labelled(path, archive != nullptr ? archive->LoadUnnamed(options)
                                             : LoadNpy(std::get<Bytes>(state_->contents), options));
  });
}

absl::StatusOr<Value> DataFile::Load(std::string_view name, const LoadOptions& options) const {
  TW_ASSIGN_OR_RETURN(const auto values, LoadFields({{std::string(name), options}}));
  return values.begin()->second;
}

absl::StatusOr<std::map<std::string, Value>> DataFile::LoadFields(
    absl::Span<const Field> fields) const {
  const std::string& path = state_->path;
  return WithinMemory(path, [&]() -> absl::StatusOr<std::map<std::string, Value>> {
    std::set<std::string_view> asked;
    for (const Field& field : fields) {
      TW_RETURN_IF_ERROR(Labelled(path, CheckOptions(field.options)));
      if (asked.insert(field.name).second) continue;
      return Invalid("{}: the field '{}' is asked for twice", path, field.name);
    }
    const auto* json = std::get_if<JsonFile>(&state_->contents);
    if (json != nullptr && !json->holds_results()) return json->LoadRecords(fields);

    const auto* archive = std::get_if<Archive>(&state_->contents);
    std::map<std::string, Value> values;
    for (const auto& [name, options, required] : fields) {
      if (archive != nullptr ? archive->Has(name) : std::ranges::count(names(), name) > 0) {
        TW_ASSIGN_OR_RETURN(Value value, archive != nullptr
                                             ? Labelled(path, archive->Load(name, options))
                                             : json->LoadResult(name, options));
        values.emplace(name, std::move(value));
      } else if (required) {
        return Invalid("{}: it has no '{}'; it holds {}", path, name,
                       names().empty() ? "one value, with no name" : SomeNames(names()));
      }
    }
    return values;
  });
}

absl::StatusOr<Value> Load(const std::string& path, const LoadOptions& options) {
  TW_ASSIGN_OR_RETURN(const DataFile file, DataFile::Open(path));
  return file.Load(options);
}

absl::Status Save(const std::string& path, const Value& value) {
  return SaveValues(path, {{"", value}});
}

absl::Status Save(const std::string& path, absl::Span<const NamedValue> values) {
  if (values.empty()) return Invalid("cannot write {}: there are no values", path);
  std::set<std::string_view> names;
  for (const auto& [name, value] : values) {
    if (name.empty() || name.find('\0') != name.npos || !IsUtf8(name)) {
      return Invalid("cannot write {}: a name is empty, holds a null or is not UTF-8", path);
    }
    if (!names.insert(name).second) {
      return Invalid("cannot write {}: two values are named '{}'", path, name);
    }
  }
  return SaveValues(path, values);
}

}  // namespace tensorwise
