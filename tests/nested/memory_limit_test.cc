// Loading when memory runs out, at whichever allocation that is.
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "absl/base/config.h"
#include "tensorwise/nested/io/files.h"
#include "tensorwise/tests/nested/helpers.h"
#include "tensorwise/tests/nested/scratch_file.h"

// The sanitizers need more address space than any limit would leave.
#if !defined(ABSL_HAVE_ADDRESS_SANITIZER) && !defined(ABSL_HAVE_THREAD_SANITIZER)

namespace tensorwise {
namespace {

constexpr size_t kLongText = size_t{1} << 20;

absl::Status LoadWithRoom(const std::string& path, size_t bytes) {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlimit before = {};
  getrlimit(RLIMIT_AS, &before);
  const rlimit tight = {pages * getpagesize() + bytes, before.rlim_max};
  setrlimit(RLIMIT_AS, &tight);
  const absl::StatusOr<DataFile> file = DataFile::Open(path);
  absl::Status status = file.ok() ? file->Load("x").status() : file.status();
  setrlimit(RLIMIT_AS, &before);
  return status;
}

// With more and more room, it is refused until it loads.
bool IsRefusedThenLoaded(const ScratchFile& file) {
  constexpr size_t kStep = kLongText / 2;
  for (size_t room = kStep;; room += kStep) {
    const absl::Status status = LoadWithRoom(file.path, room);
    if (!absl::IsResourceExhausted(status)) return status.ok() && room > kStep;
  }
}

ScratchFile DeepJson() {
  return {"{\"x\": 1, \"y\": " + std::string(kLongText, '[') + std::string(kLongText, ']') + "}",
          ".jsonl"};
}

ScratchFile Utf16Json() {
  const std::u16string text =
      u"\uFEFF{\"x\": 1, \"y\": \"" + std::u16string(kLongText, u'\u20AC') + u"\"}";
  return {{reinterpret_cast<const char*>(text.data()), 2 * text.size()}, ".jsonl"};
}

ScratchFile LongSafetensorsHeader() {
  const std::string header =
      R"({"x": {"dtype": "U8", "shape": [], "data_offsets": [0, 1], "y": ")" +
      std::string(4 * kLongText, 'y') + "\"}}";
  const uint64_t length = header.size();
  return {std::string(reinterpret_cast<const char*>(&length), 8) + header + "1", ".safetensors"};
}

TEST(MemoryLimitDeathTest, LoadingIsRefusedUntilThereIsRoom) {
  // A new process has no freed memory to draw on.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const auto make : {DeepJson, Utf16Json, LongSafetensorsHeader}) {
    const auto attempt = [&] { return IsRefusedThenLoaded(make()); };
    EXPECT_EXIT(std::exit(attempt() ? 0 : 1), testing::ExitedWithCode(0), "");
  }
}

}  // namespace
}  // namespace tensorwise

#endif
