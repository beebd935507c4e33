// A file that lasts as long as a test needs it.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <string>

#include "fmt/format.h"

namespace tensorwise {

struct ScratchFile {
  ScratchFile(const std::string& text, const char* ending)
      : path(fmt::format("{}tensorwise-{}-x{}", testing::TempDir(), getpid(), ending)) {
    std::ofstream(path, std::ios::binary) << text;
  }
  ~ScratchFile() { std::remove(path.c_str()); }
  std::string path;
};

}  // namespace tensorwise
