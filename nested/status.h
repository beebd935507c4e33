// Error plumbing for the library's own sources. Not installed.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fmt/format.h"

namespace tensorwise {

// A user's mistake.
template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return absl::InvalidArgumentError(fmt::format(format, std::forward<Args>(args)...));
}

// An error with "label: " before its message, or OK.
inline absl::Status Labelled(std::string_view label, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), fmt::format("{}: {}", label, std::string(status.message()))};
}

template <typename T>
absl::StatusOr<T> Labelled(std::string_view label, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return Labelled(label, result.status());
}

// A broken invariant: our mistake, never the user's.
[[noreturn]] inline void Abort(const char* file, int line, const char* condition) {
  fmt::print(stderr, "tensorwise: internal error at {}:{}: {}\n", file, line, condition);
  std::abort();
}

}  // namespace tensorwise

#define TW_CHECK(...) \
  ((__VA_ARGS__) ? static_cast<void>(0) : ::tensorwise::Abort(__FILE__, __LINE__, #__VA_ARGS__))
#define TW_UNREACHABLE() ::tensorwise::Abort(__FILE__, __LINE__, "unreachable")

#define TW_RETURN_IF_ERROR(...)                                                    \
  do {                                                                             \
    if (absl::Status tw_status = (__VA_ARGS__); !tw_status.ok()) return tw_status; \
  } while (false)

#define TW_JOIN_EXPANDED(a, b) a##b
#define TW_JOIN(a, b) TW_JOIN_EXPANDED(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define TW_ASSIGN_OR_RETURN(target, ...)                                                \
  auto TW_JOIN(tw_result, __LINE__) = (__VA_ARGS__);                                    \
  if (!TW_JOIN(tw_result, __LINE__).ok()) return TW_JOIN(tw_result, __LINE__).status(); \
  target = *std::move(TW_JOIN(tw_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
