// Writes a file whole or not at all. Not installed.
#pragma once

#include <iosfwd>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace tensorwise {

// `write` fills a temporary file beside `path`, which is synced and then takes its place. A failure
// of the stream need not be in its status. A link is followed and an old file's permissions are
// kept. A device, a pipe or an open descriptor such as /dev/stdout is written directly.
absl::Status WriteFile(const std::string& path,
                       absl::FunctionRef<absl::Status(std::ostream&)> write);

}  // namespace tensorwise
