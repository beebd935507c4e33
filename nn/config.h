// The JSON files of a model's folder.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "fmt/ranges.h"

namespace tensorwise::nn {

struct Json;

bool Exists(const std::filesystem::path& path);

// A JSON object. A key that is null is absent, and one with no fallback is required. A getter that
// fails gives a harmless value and keeps the first error, so check `status()` after reading.
class Config {
 public:
  static absl::StatusOr<Config> Read(const std::filesystem::path& path);
  // Of a file that is an array of objects. They share a status.
  static absl::StatusOr<std::vector<Config>> ReadList(const std::filesystem::path& path);

  bool Has(const char* key) const { return Find(key) != nullptr; }
  // From `least` to 2^30, so that two can be multiplied.
  int64_t Integer(const char* key, std::optional<int64_t> fallback = {}, int64_t least = 1);
  // One integer stands for two.
  std::array<int64_t, 2> Pair(const char* key);
  // Finite and not negative.
  double Real(const char* key, double fallback);
  bool Flag(const char* key, bool fallback);
  std::string Text(const char* key, std::optional<std::string_view> fallback = {});
  // One string stands for a list of it, and absence for an empty list.
  std::vector<std::string> Texts(const char* key);
  // An object whose values are strings.
  std::map<std::string, std::string> Table(const char* key);

  // The row of `table` for `name`, which is a value of `key`.
  template <typename T, size_t kRows>
  T Choose(std::string_view key, std::string_view name,
           const std::pair<std::string_view, T> (&table)[kRows]) {
    std::vector<std::string_view> known;
    for (const auto& [row_name, row] : table) {
      if (row_name == name) return row;
      known.push_back(row_name);
    }
    Refuse(key, fmt::format("is '{}', which is not supported; the choices are {}", name,
                            fmt::join(known, ", ")));
    return table[0].second;
  }

  // Keeps the error "FILE: 'key' complaint".
  void Refuse(std::string_view key, std::string_view complaint);
  const absl::Status& status() const;

 private:
  struct File;
  Config(std::shared_ptr<File> file, const Json* object)
      : file_(std::move(file)), object_(object) {}

  static absl::StatusOr<std::shared_ptr<File>> Parse(const std::filesystem::path& path);
  const Json* Find(const char* key) const;
  void Expected(const char* key, std::string_view kind);

  std::shared_ptr<File> file_;
  const Json* object_;
};

}  // namespace tensorwise::nn
