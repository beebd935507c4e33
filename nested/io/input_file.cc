#include "tensorwise/nested/io/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstring>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

absl::StatusOr<Bytes> ReadToEnd(const std::string& path, int file) {
  constexpr size_t kPiece = size_t{1} << 16;
  const auto bytes = std::make_shared<std::string>();
  std::string piece(kPiece, '\0');
  while (const ssize_t count = read(file, piece.data(), kPiece)) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError(path, errno);
    bytes->append(piece, 0, count);
    // What is in no format may have no end, and its start is enough to refuse it.
    const bool first_piece = bytes->size() >= kPiece && bytes->size() - count < kPiece;
    if (first_piece && !FormatOfBytes(*bytes) && !IsUtf16(*bytes) &&
        bytes->find('\0') != std::string::npos) {
      break;
    }
  }
  return Bytes{*bytes, bytes};
}

}  // namespace

absl::StatusOr<Bytes> ReadBytes(const std::string& path) try {
  if (path.find('\0') != path.npos) return Invalid("a file's name cannot hold a null character");
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return SystemError(path, errno);
  const absl::Cleanup closer = [file] { close(file); };
  struct stat status = {};
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0) {
    const size_t size = status.st_size;
    void* const data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data != MAP_FAILED) {
      return Bytes{{static_cast<const char*>(data), size},
                   std::shared_ptr<void>(data, [size](void* start) { munmap(start, size); })};
    }
  }
  return ReadToEnd(path, file);
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(fmt::format("{}: the file does not fit in memory", path));
}

std::optional<FileFormat> FormatOfName(std::string_view path) {
  using enum FileFormat;
  for (const auto& [extension, format] : {std::pair(".npy", kNpy),
                                          {".npz", kNpz},
                                          {".safetensors", kSafetensors},
                                          {".json", kJson},
                                          {".jsonl", kJsonLines}}) {
    if (absl::EndsWithIgnoreCase({path.data(), path.size()}, extension)) return format;
  }
  return std::nullopt;
}

std::optional<FileFormat> FormatOfBytes(std::string_view bytes) {
  if (bytes.starts_with(kNpyMagic)) return FileFormat::kNpy;
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")) return FileFormat::kNpz;
  // The high half of the header's length, and the header's first character.
  if (bytes.size() > 8 && bytes.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) {
    return FileFormat::kSafetensors;
  }
  return std::nullopt;
}

bool IsUtf16(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

std::string ErrnoText(int error) {
  static const locale_t kPlain = newlocale(LC_ALL_MASK, "C", nullptr);
  return strerror_l(error, kPlain);
}

absl::Status SystemError(std::string_view label, int error) {
  absl::Status status(absl::ErrnoToStatusCode(error),
                      fmt::format("{}: {}", label, ErrnoText(error)));
  // Not from a std::string: Clang and GCC give that constructor different symbols.
  status.SetPayload("tensorwise/errno", absl::Cord(fmt::format_int(error).c_str()));
  return status;
}

}  // namespace tensorwise
