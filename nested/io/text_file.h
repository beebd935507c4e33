// A text file in memory, and errors that point into it. Not installed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace tensorwise {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool IsUtf8(std::string_view text);

struct TextFile {
  // Reads a file or a pipe: UTF-8, or UTF-16 with a byte order mark.
  static absl::StatusOr<TextFile> Read(const std::string& path);
  // Likewise, from its bytes.
  static absl::StatusOr<TextFile> Decode(const std::string& path, std::string_view bytes);

  // The line, from 1, of a place in `text`. Lines end with LF, CRLF or CR.
  int64_t LineOf(const char* place) const;

  // "path:line: message".
  absl::Status ErrorAt(const char* place, std::string_view message) const;

  std::string path;
  // UTF-8, without a byte order mark or a null character.
  std::string text;
};

}  // namespace tensorwise
