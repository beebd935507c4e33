#include "tensorwise/jit/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>
#include <tuple>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "fmt/format.h"

namespace tensorwise::jit {
namespace {

namespace fs = std::filesystem;

// Trim removes only files whose names start so, whatever else shares the folder.
constexpr std::string_view kPrefix = "tensorwise-kernel-";

const Bytef* BytesOf(std::string_view text) { return reinterpret_cast<const Bytef*>(text.data()); }

std::string Checksum(std::string_view text) {
  return fmt::format("{:08x}{:08x}", crc32_z(0, BytesOf(text), text.size()),
                     adler32_z(1, BytesOf(text), text.size()));
}

// What comes before the value.
std::string Header(std::string_view key) { return fmt::format("{}\n{}", key.size(), key); }

// Entries are run, so nobody else may have written them.
bool IsPrivate(const struct stat& file) {
  return S_ISREG(file.st_mode) && file.st_uid == geteuid() &&
         (file.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void MakePrivateFolders(const fs::path& folder) {
  fs::path made;
  for (const fs::path& part : folder) mkdir((made /= part).c_str(), S_IRWXU);
}

fs::path DefaultFolder() {
  if (const char* folder = secure_getenv("TENSORWISE_CACHE_DIR")) return folder;
  if (const char* cache = secure_getenv("XDG_CACHE_HOME"); cache && *cache == '/') {
    return fs::path(cache) / "tensorwise";
  }
  const char* home = secure_getenv("HOME");
  return home && *home == '/' ? fs::path(home) / ".cache/tensorwise" : fs::path();
}

}  // namespace

DiskCache DiskCache::DefaultFor(std::string_view key) {
  constexpr int kSubfolders = 16;
  const fs::path folder = DefaultFolder();
  return DiskCache(folder.empty() ? folder : folder / Checksum(key).substr(0, 1),
                   kDefaultBytes / kSubfolders);
}

fs::path DiskCache::PathOf(std::string_view key) const {
  return folder_ / fmt::format("{}{}", kPrefix, Checksum(key));
}

std::optional<std::string> DiskCache::Read(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const int file = open(PathOf(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  const absl::Cleanup closer = [file] { close(file); };
  struct stat status = {};
  if (fstat(file, &status) != 0 || !IsPrivate(status) || status.st_size > most_bytes_) {
    return std::nullopt;
  }
  std::string contents(status.st_size, '\0');
  if (read(file, contents.data(), contents.size()) != status.st_size) return std::nullopt;

  const std::string header = Header(key);
  const size_t checksum_size = Checksum({}).size();
  if (!contents.starts_with(header) || contents.size() < header.size() + checksum_size) {
    return std::nullopt;
  }
  std::string value = contents.substr(header.size() + checksum_size);
  if (contents.compare(header.size(), checksum_size, Checksum(value)) != 0) return std::nullopt;
  futimens(file, nullptr);
  return value;
}

void DiskCache::Write(std::string_view key, std::string_view value) const {
  const std::string contents = fmt::format("{}{}{}", Header(key), Checksum(value), value);
  // One that cannot stay would first push out all the others.
  if (folder_.empty() || std::ssize(contents) > most_bytes_) return;
  MakePrivateFolders(folder_);
  const fs::path path = PathOf(key);
  std::string draft = path.string() + ".XXXXXX";
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return;
  const bool written = write(file, contents.data(), contents.size()) == std::ssize(contents);
  if (close(file) != 0 || !written || rename(draft.c_str(), path.c_str()) != 0) {
    unlink(draft.c_str());
  }
  Trim();
}

void DiskCache::Trim() const {
  std::vector<std::tuple<int64_t, int64_t, int64_t, std::string>> entries;
  int64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    struct stat status = {};
    if (!entry->path().filename().native().starts_with(kPrefix) ||
        lstat(entry->path().c_str(), &status) != 0) {
      continue;
    }
    entries.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size,
                         entry->path().native());
    total += status.st_size;
  }
  std::ranges::sort(entries);
  for (const auto& [seconds, nanoseconds, size, path] : entries) {
    if (total <= most_bytes_) break;
    unlink(path.c_str());
    total -= size;
  }
}

}  // namespace tensorwise::jit
