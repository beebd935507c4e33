#include "tensorwise/nn/config.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>

#include "rapidjson/document.h"
#include "rapidjson/error/en.h"
#include "rapidjson/filereadstream.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::nn {
namespace {

constexpr int64_t kMostInteger = int64_t{1} << 30;

bool IsIntegerFrom(const rapidjson::Value& value, int64_t least) {
  return value.IsInt64() && value.GetInt64() >= least && value.GetInt64() <= kMostInteger;
}

std::string TextOf(const rapidjson::Value& value) {
  return {value.GetString(), value.GetStringLength()};
}

}  // namespace

bool Exists(const std::filesystem::path& path) {
  // A broken link or a lack of permission counts, so that opening the file reports it.
  std::error_code error;
  return symlink_status(path, error).type() != std::filesystem::file_type::not_found;
}

struct Config::File {
  std::string path;
  rapidjson::Document document;
  absl::Status status;
};

absl::StatusOr<std::shared_ptr<Config::File>> Config::Parse(const std::filesystem::path& path) {
  auto file = std::make_shared<File>();
  file->path = path.string();
  const std::unique_ptr<FILE, int (*)(FILE*)> input(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!input) return absl::ErrnoToStatus(errno, file->path);
  char buffer[4096];
  rapidjson::FileReadStream stream(input.get(), buffer, sizeof(buffer));
  // Python writes NaN and Infinity.
  file->document.ParseStream<rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag |
                             rapidjson::kParseFullPrecisionFlag>(stream);
  if (std::ferror(input.get()) != 0) return absl::ErrnoToStatus(errno, file->path);
  if (file->document.HasParseError()) {
    return Invalid("{}: bad JSON at byte {}: {}", file->path, file->document.GetErrorOffset(),
                   rapidjson::GetParseError_En(file->document.GetParseError()));
  }
  return file;
}

absl::StatusOr<Config> Config::Read(const std::filesystem::path& path) {
  TW_ASSIGN_OR_RETURN(const std::shared_ptr<File> file, Parse(path));
  if (!file->document.IsObject()) return Invalid("{}: expected a JSON object", file->path);
  return Config(file, &file->document);
}

absl::StatusOr<std::vector<Config>> Config::ReadList(const std::filesystem::path& path) {
  TW_ASSIGN_OR_RETURN(const std::shared_ptr<File> file, Parse(path));
  const rapidjson::Value& list = file->document;
  if (!list.IsArray() ||
      !std::all_of(list.Begin(), list.End(), [](const auto& item) { return item.IsObject(); })) {
    return Invalid("{}: expected a JSON array of objects", file->path);
  }
  std::vector<Config> items;
  for (const rapidjson::Value& item : list.GetArray()) items.push_back(Config(file, &item));
  return items;
}

const rapidjson::Value* Config::Find(const char* key) const {
  const auto found = object_->FindMember(key);
  return found == object_->MemberEnd() || found->value.IsNull() ? nullptr : &found->value;
}

int64_t Config::Integer(const char* key, std::optional<int64_t> fallback, int64_t least) {
  const rapidjson::Value* value = Find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value != nullptr && IsIntegerFrom(*value, least)) return value->GetInt64();
  Expected(key, fmt::format("an integer from {} to 2^30", least));
  return 1;
}

std::array<int64_t, 2> Config::Pair(const char* key) {
  const rapidjson::Value* value = Find(key);
  if (value == nullptr || !value->IsArray()) return {Integer(key), Integer(key)};
  const auto pair = value->GetArray();
  if (pair.Size() == 2 && IsIntegerFrom(pair[0], 1) && IsIntegerFrom(pair[1], 1)) {
    return {pair[0].GetInt64(), pair[1].GetInt64()};
  }
  Expected(key, "one or two integers from 1 to 2^30");
  return {1, 1};
}

double Config::Real(const char* key, double fallback) {
  const rapidjson::Value* value = Find(key);
  if (value == nullptr) return fallback;
  if (value->IsNumber() && std::isfinite(value->GetDouble()) && value->GetDouble() >= 0) {
    return value->GetDouble();
  }
  Expected(key, "a finite number that is not negative");
  return fallback;
}

bool Config::Flag(const char* key, bool fallback) {
  const rapidjson::Value* value = Find(key);
  if (value == nullptr) return fallback;
  if (value->IsBool()) return value->GetBool();
  Expected(key, "true or false");
  return fallback;
}

std::string Config::Text(const char* key, std::optional<std::string_view> fallback) {
  const rapidjson::Value* value = Find(key);
  if (value == nullptr && fallback) return std::string(*fallback);
  if (value != nullptr && value->IsString()) return TextOf(*value);
  Expected(key, "a string");
  return "";
}

std::vector<std::string> Config::Texts(const char* key) {
  const rapidjson::Value* value = Find(key);
  if (value == nullptr) return {};
  if (!value->IsArray()) return {Text(key)};
  std::vector<std::string> texts;
  for (const rapidjson::Value& item : value->GetArray()) {
    if (item.IsString()) texts.push_back(TextOf(item));
  }
  if (texts.size() != value->Size()) Expected(key, "a list of strings");
  return texts;
}

std::map<std::string, std::string> Config::Table(const char* key) {
  const rapidjson::Value* value = Find(key);
  std::map<std::string, std::string> table;
  bool valid = value != nullptr && value->IsObject();
  if (valid) {
    for (const auto& [name, item] : value->GetObject()) {
      valid = valid && item.IsString();
      if (valid) table[TextOf(name)] = TextOf(item);
    }
  }
  if (!valid) Expected(key, "an object of strings");
  return table;
}

void Config::Expected(const char* key, std::string_view kind) {
  Refuse(key, Has(key) ? fmt::format("must be {}", kind) : "is missing");
}

void Config::Refuse(std::string_view key, std::string_view complaint) {
  file_->status.Update(Invalid("{}: '{}' {}", file_->path, key, complaint));
}

const absl::Status& Config::status() const { return file_->status; }

}  // namespace tensorwise::nn
