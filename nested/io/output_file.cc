#include "tensorwise/nested/io/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "tensorwise/nested/io/input_file.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

namespace fs = std::filesystem;

// Where the links of `path` lead, whether or not a file is there. Nothing if they loop, or lead to
// an open descriptor.
std::optional<fs::path> FollowLinks(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code error;
    const fs::path target = fs::read_symlink(path, error);
    if (error) return path;
    if (fs::canonical(path.parent_path(), error).native().starts_with("/proc/")) break;
    path = path.parent_path() / target;
  }
  return std::nullopt;
}

// Makes a rename last. The file is whole either way, and not every file system can do this.
void SyncFolder(const fs::path& folder) {
  const int file = open((folder / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (file < 0) return;
  fsync(file);
  close(file);
}

}  // namespace

absl::Status WriteFile(const std::string& path,
                       absl::FunctionRef<absl::Status(std::ostream&)> write) {
  if (path.find('\0') != path.npos) return Invalid("a file's name cannot hold a null character");
  const std::string label = "cannot write " + path;
  const auto failure = [&] { return SystemError(label, errno != 0 ? errno : EIO); };
  const auto fill = [&](const fs::path& name, std::ios::openmode mode) {
    std::ofstream out(name, std::ios::binary | mode);
    if (!out) return failure();
    errno = 0;
    const absl::Status status = write(out);
    if (out) out.close();
    return out ? Labelled(label, status) : failure();
  };

  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  const std::optional<fs::path> target = FollowLinks(path);
  if (!target || (exists && !S_ISREG(old.st_mode))) return fill(path, std::ios::app);
  // A rename would override the file's own protection.
  if (exists && faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) return failure();

  std::random_device random;
  const fs::path temporary =
      target->parent_path() / fmt::format(".tensorwise-{:08x}{:08x}", random(), random());
  const int file =
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
  if (file < 0) return failure();
  const absl::Cleanup closer = [file] { close(file); };
  absl::Cleanup remover = [&] { unlink(temporary.c_str()); };
  TW_RETURN_IF_ERROR(fill(temporary, std::ios::out));
  // Some file systems have no permissions or cannot sync, and the contents matter more.
  if (exists) fchmod(file, old.st_mode & 0777);
  if (fsync(file) != 0 && errno != EINVAL && errno != ENOTSUP) return failure();
  if (rename(temporary.c_str(), target->c_str()) != 0) return failure();
  std::move(remover).Cancel();
  SyncFolder(target->parent_path());
  return absl::OkStatus();
}

}  // namespace tensorwise
