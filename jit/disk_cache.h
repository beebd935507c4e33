// Keeps machine code between processes: one file for each entry, in a folder private to the user.
//
// A file holds its whole key and a checksum, and is renamed into place, so a reader sees a right
// entry or none. Any failure is a miss. When the folder outgrows its bound, the entries least
// recently used go.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tensorwise::jit {

class DiskCache {
 public:
  static constexpr int64_t kDefaultBytes = int64_t{256} << 20;

  // An empty `folder` keeps nothing.
  explicit DiskCache(std::filesystem::path folder, int64_t most_bytes = kDefaultBytes)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  // The subfolder for `key` of $TENSORWISE_CACHE_DIR, else $XDG_CACHE_HOME/tensorwise, else
  // $HOME/.cache/tensorwise. There are several, since a write lists all the files beside it.
  static DiskCache DefaultFor(std::string_view key);

  std::optional<std::string> Read(std::string_view key) const;
  void Write(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path PathOf(std::string_view key) const;
  void Trim() const;

  std::filesystem::path folder_;
  int64_t most_bytes_;
};

}  // namespace tensorwise::jit
