// The bytes of a file, its format, and errors that name it. Not installed.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace tensorwise {

struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

// Maps a regular file, read-only, and reads anything else to its end.
absl::StatusOr<Bytes> ReadBytes(const std::string& path);

enum class FileFormat : uint8_t { kNpy, kNpz, kSafetensors, kJson, kJsonLines };

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// By the extension, in either case.
std::optional<FileFormat> FormatOfName(std::string_view path);
// One of the binary formats, by the first bytes.
std::optional<FileFormat> FormatOfBytes(std::string_view bytes);
// Whether they start with UTF-16's byte order mark.
bool IsUtf16(std::string_view bytes);

// What an errno means, in English whatever the locale.
std::string ErrnoText(int error);

// "label: No such file or directory", with the errno in decimal as the payload "tensorwise/errno".
absl::Status SystemError(std::string_view label, int error);

}  // namespace tensorwise
