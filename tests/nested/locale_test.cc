// All that the library reads and writes is the same in a locale with a decimal comma, a point
// between thousands and messages of its own.
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <locale>
#include <map>
#include <sstream>

#include "absl/cleanup/cleanup.h"
#include "tensorwise/tensorwise.h"
#include "tensorwise/tests/nested/helpers.h"
#include "tensorwise/tests/nested/scratch_file.h"

// glibc's newlocale never frees its copy of LOCPATH.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __lsan_default_suppressions() { return "leak:argz_add_sep\n"; }

namespace tensorwise {
namespace {

using testing::HasSubstr;
using Texts = std::map<std::string, std::string>;

void AddFileTexts(const Value& value, Texts& texts) {
  for (const char* ending : {".json", ".jsonl", ".npy", ".npz", ".safetensors"}) {
    const ScratchFile file("", ending);
    ASSERT_TRUE(Save(file.path, value).ok());
    std::ostringstream bytes;
    bytes << std::ifstream(file.path, std::ios::binary).rdbuf();
    texts[ending] = bytes.str();
    texts[std::string("loaded ") + ending] = ToString(Must(Load(file.path)));
  }
}

Texts AllTexts() {
  const Device device = std::getenv("TENSORWISE_TEST_DEVICE") ? Must(CudaDevice()) : Device();
  const Value x = Must(Must(Load(ScratchFile("[1234.5, 2.5e-1]\n[]", ".jsonl").path)).To(device));
  const Value wide = Must(Tensor::Of(std::vector(1200, 1234.5f)).To(device));
  const auto compile = [](const char* source) { return Compile(source, {.disk_cache = false}); };
  const Function function =
      Must(compile("lambda x, w: sum(exp(x * 1e-4) * 0.0 + x * 1.5) + max(w * float32(2.25))"));
  const Explanation explanation = Must(function.Explain({x, wide}));
  Texts texts = {
      {"members", ToString(x)},
      {"tensor", ToString(wide)},
      {"result", ToString(Must(Must(function({x, wide})).To(Device())))},
      {"graph", explanation.graph},
      {"plan", explanation.plan},
      {"loops", explanation.loops},
      {"code", explanation.code},
      {"profile", ProfileReport{1.5, {{"x", "sort", 1.5, 1234.5e9, 2.5e9}}}.ToString()},
      {"misfit", Load(ScratchFile("[1234.5]", ".jsonl").path, {DType::kInt8}).status().ToString()},
      {"no file", Load(testing::TempDir() + "no such folder/x.npy").status().ToString()},
      {"no memory", Tensor::Allocate(DType::kInt8, {int64_t{1} << 60}).status().ToString()},
      {"bad index", Must(compile("lambda x: x[12345]"))({x}).status().ToString()},
      {"bad program", compile("1.5 + \xE4").status().ToString()},
  };
  AddFileTexts(wide, texts);
  return texts;
}

TEST(Locale, ChangesNothing) {
  const std::string folder = fmt::format("{}tensorwise-{}-locales", testing::TempDir(), getpid());
  std::filesystem::create_directory(folder);
  const absl::Cleanup remover = [&] { std::filesystem::remove_all(folder); };
  const std::string command = fmt::format("localedef -i de_DE -f UTF-8 '{}/de_DE.UTF-8'", folder);
  // NOLINTNEXTLINE(bugprone-command-processor)
  ASSERT_EQ(std::system(command.c_str()), 0) << "localedef needs Debian's package `locales`";
  setenv("LOCPATH", folder.c_str(), 1);
  unsetenv("LANGUAGE");

  // First, so that nothing is compiled or worked out beforehand. This sets C's locale too.
  std::locale::global(std::locale("de_DE.UTF-8"));
  char printed[16];
  std::snprintf(printed, sizeof(printed), "%.1f", 1234.5);
  ASSERT_STREQ(printed, "1234,5");
  ASSERT_EQ((std::ostringstream() << 1234.5).str(), "1.234,5");
  const Texts german = AllTexts();

  std::locale::global(std::locale::classic());
  const Texts plain = AllTexts();
  for (const auto& [name, text] : plain) EXPECT_EQ(german.at(name), text) << name;
  EXPECT_EQ(german.at("result"), "2 members of float64: [4629.75, 2777.625]");
  EXPECT_THAT(german.at("members"), HasSubstr("[1234.5, 0.25]"));
  EXPECT_THAT(german.at(".npy"), HasSubstr("'shape': (1200,)"));
  EXPECT_THAT(german.at("no file"), HasSubstr("No such file or directory"));
}

}  // namespace
}  // namespace tensorwise
