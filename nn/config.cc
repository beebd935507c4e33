#include "tensorwise/nn/config.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>

#include "absl/strings/numbers.h"
#include "rapidjson/error/en.h"
#include "rapidjson/filereadstream.h"
#include "tensorwise/nested/io/input_file.h"
#include "tensorwise/nested/io/json_library.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::nn {

// RapidJSON's own tree does not compile with recent compilers in its latest release, 1.1.0.
struct Json {
  rapidjson::Type type = rapidjson::kNullType;
  double number = 0;
  std::string text;
  std::vector<Json> items;
  // In the object that holds it.
  std::string key;
};

namespace {

constexpr double kMostInteger = 1 << 30;

class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  bool Null() { return Add({}); }
  bool Bool(bool value) { return Add({value ? rapidjson::kTrueType : rapidjson::kFalseType}); }
  bool RawNumber(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    double number = 0;
    return absl::SimpleAtod({text, size}, &number) && Add({rapidjson::kNumberType, number});
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    return Add({rapidjson::kStringType, 0, {text, size}});
  }
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    open_.back().text.assign(text, size);
    return true;
  }
  bool StartObject() { return Open(rapidjson::kObjectType); }
  bool StartArray() { return Open(rapidjson::kArrayType); }
  bool EndObject(rapidjson::SizeType count) { return EndArray(count); }
  bool EndArray(rapidjson::SizeType /*count*/) {
    Json closed = std::move(open_.back());
    open_.pop_back();
    return Add(std::move(closed));
  }

  Json TakeRoot() { return std::move(open_[0].items[0]); }

 private:
  // Destroying the tree recurses, so its depth is limited.
  bool Open(rapidjson::Type type) {
    open_.push_back({type});
    return open_.size() < 100;
  }
  bool Add(Json value) {
    value.key = open_.back().text;
    open_.back().items.push_back(std::move(value));
    return true;
  }

  // The first holds the root. An open object's text is its latest key.
  std::vector<Json> open_ = std::vector<Json>(1);
};

bool Is(const Json* value, rapidjson::Type type) { return value != nullptr && value->type == type; }

bool AllAre(const Json& holder, rapidjson::Type type) {
  return std::ranges::all_of(holder.items, [&](const Json& item) { return item.type == type; });
}

bool IsIntegerFrom(const Json* value, int64_t least) {
  return Is(value, rapidjson::kNumberType) && value->number == std::floor(value->number) &&
         value->number >= static_cast<double>(least) && value->number <= kMostInteger;
}

}  // namespace

bool Exists(const std::filesystem::path& path) {
  // A broken link or a lack of permission counts, so that opening the file reports it.
  std::error_code error;
  return symlink_status(path, error).type() != std::filesystem::file_type::not_found;
}

struct Config::File {
  std::string path;
  Json root;
  absl::Status status;
};

absl::StatusOr<std::shared_ptr<Config::File>> Config::Parse(const std::filesystem::path& path) {
  auto file = std::make_shared<File>();
  file->path = path.string();
  const std::unique_ptr<FILE, int (*)(FILE*)> input(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!input) return SystemError(file->path, errno);
  char buffer[4096];
  rapidjson::FileReadStream stream(input.get(), buffer, sizeof(buffer));
  // Python writes NaN and Infinity.
  constexpr unsigned kFlags = rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag |
                              rapidjson::kParseNumbersAsStringsFlag;
  TreeBuilder builder;
  const rapidjson::ParseResult parsed = JsonReader().Parse<kFlags>(stream, builder);
  if (std::ferror(input.get()) != 0) return SystemError(file->path, errno);
  if (parsed.IsError()) {
    return Invalid("{}: bad JSON at byte {}: {}", file->path, parsed.Offset(),
                   parsed.Code() == rapidjson::kParseErrorTermination
                       ? "it is nested too deeply"
                       : rapidjson::GetParseError_En(parsed.Code()));
  }
  file->root = builder.TakeRoot();
  return file;
}

absl::StatusOr<Config> Config::Read(const std::filesystem::path& path) {
  TW_ASSIGN_OR_RETURN(const std::shared_ptr<File> file, Parse(path));
  if (!Is(&file->root, rapidjson::kObjectType)) {
    return Invalid("{}: expected a JSON object", file->path);
  }
  return Config(file, &file->root);
}

absl::StatusOr<std::vector<Config>> Config::ReadList(const std::filesystem::path& path) {
  TW_ASSIGN_OR_RETURN(const std::shared_ptr<File> file, Parse(path));
  if (!Is(&file->root, rapidjson::kArrayType) || !AllAre(file->root, rapidjson::kObjectType)) {
    return Invalid("{}: expected a JSON array of objects", file->path);
  }
  std::vector<Config> items;
  items.reserve(file->root.items.size());
  for (const Json& item : file->root.items) items.push_back(Config(file, &item));
  return items;
}

const Json* Config::Find(const char* key) const {
  // As in Python, the last of equal keys counts.
  const Json* found = nullptr;
  for (const Json& item : object_->items) {
    if (item.key == key) found = &item;
  }
  return Is(found, rapidjson::kNullType) ? nullptr : found;
}

int64_t Config::Integer(const char* key, std::optional<int64_t> fallback, int64_t least) {
  const Json* value = Find(key);
  if (value == nullptr && fallback) return *fallback;
  if (IsIntegerFrom(value, least)) return std::llround(value->number);
  Expected(key, fmt::format("an integer from {} to 2^30", least));
  return 1;
}

std::array<int64_t, 2> Config::Pair(const char* key) {
  const Json* value = Find(key);
  if (!Is(value, rapidjson::kArrayType)) return {Integer(key), Integer(key)};
  const std::vector<Json>& pair = value->items;
  if (pair.size() == 2 && IsIntegerFrom(&pair.front(), 1) && IsIntegerFrom(&pair.back(), 1)) {
    return {std::llround(pair[0].number), std::llround(pair[1].number)};
  }
  Expected(key, "one or two integers from 1 to 2^30");
  return {1, 1};
}

double Config::Real(const char* key, double fallback) {
  const Json* value = Find(key);
  if (Is(value, rapidjson::kNumberType) && std::isfinite(value->number) && value->number >= 0) {
    return value->number;
  }
  if (value != nullptr) Expected(key, "a finite number that is not negative");
  return fallback;
}

bool Config::Flag(const char* key, bool fallback) {
  const Json* value = Find(key);
  if (Is(value, rapidjson::kTrueType)) return true;
  if (Is(value, rapidjson::kFalseType)) return false;
  if (value != nullptr) Expected(key, "true or false");
  return fallback;
}

std::string Config::Text(const char* key, std::optional<std::string_view> fallback) {
  const Json* value = Find(key);
  if (value == nullptr && fallback) return std::string(*fallback);
  if (Is(value, rapidjson::kStringType)) return value->text;
  Expected(key, "a string");
  return "";
}

std::vector<std::string> Config::Texts(const char* key) {
  const Json* value = Find(key);
  if (value == nullptr) return {};
  if (!Is(value, rapidjson::kArrayType)) return {Text(key)};
  if (!AllAre(*value, rapidjson::kStringType)) Expected(key, "a list of strings");
  std::vector<std::string> texts;
  texts.reserve(value->items.size());
  for (const Json& item : value->items) texts.push_back(item.text);
  return texts;
}

std::map<std::string, std::string> Config::Table(const char* key) {
  const Json* value = Find(key);
  std::map<std::string, std::string> table;
  if (Is(value, rapidjson::kObjectType) && AllAre(*value, rapidjson::kStringType)) {
    for (const Json& item : value->items) table[item.key] = item.text;
  } else {
    Expected(key, "an object of strings");
  }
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
