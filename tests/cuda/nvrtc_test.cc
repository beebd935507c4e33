// The real NVRTC, as the library opens it. It needs no driver.
#include <link.h>

#include <string_view>

#include "gtest/gtest.h"
#include "tensorwise/cuda/compiler.h"

namespace tensorwise::cuda {
namespace {

bool BuiltinsAreLoaded() {
  const auto is_builtins = [](dl_phdr_info* library, size_t, void*) -> int {
    return std::string_view(library->dlpi_name).find("libnvrtc-builtins") != std::string_view::npos;
  };
  return dl_iterate_phdr(is_builtins, nullptr) != 0;
}

TEST(NvrtcTest, NeedNotSearchForItsBuiltins) {
  ASSERT_FALSE(BuiltinsAreLoaded());
  ASSERT_EQ(DescribeCompiler(80).status(), absl::OkStatus());
  EXPECT_TRUE(BuiltinsAreLoaded());
  EXPECT_EQ(CompileCubin("__global__ void Empty() {}", 80).status(), absl::OkStatus());
}

}  // namespace
}  // namespace tensorwise::cuda
