// Hands a target to libFuzzer, which leaves options that start with "--" to us.
//
//   fuzzer --list
//   fuzzer --target=NAME --seeds=FOLDER        Writes the seeds.
//   fuzzer --target=NAME [LIBFUZZER OPTIONS] FOLDER or FILE...
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <optional>

#include "fmt/format.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/tests/fuzz/target.h"

namespace {

tensorwise::fuzz::Target chosen_target;

}  // namespace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const auto option = [&](std::string_view prefix) -> std::optional<std::string_view> {
    for (const std::string_view argument : absl::Span(*argv, *argc)) {
      if (argument.starts_with(prefix)) return argument.substr(prefix.size());
    }
    return std::nullopt;
  };
  for (const auto& [name, make] : tensorwise::fuzz::kTargets) {
    if (option("--list")) fmt::print("{}\n", name);
    if (option("--target=") == name) chosen_target = make();
  }
  if (option("--list")) std::exit(0);
  if (chosen_target.run == nullptr) {
    fmt::print(stderr, "--target must name one of those that --list prints\n");
    std::exit(2);
  }
  if (const std::optional<std::string_view> folder = option("--seeds=")) {
    for (size_t i = 0; i < chosen_target.seeds.size(); ++i) {
      std::ofstream file(fmt::format("{}/seed-{}", *folder, i), std::ios::binary);
      TW_CHECK((file << chosen_target.seeds[i]).good());
    }
    std::exit(0);
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen_target.run({reinterpret_cast<const char*>(data), size});
  return 0;
}

// Ours and libFuzzer's own, in turns.
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  if (seed % 2 == 0) return LLVMFuzzerMutate(data, size, max_size);
  std::minstd_rand random(seed);
  const std::string mutated =
      Mutate(chosen_target, {reinterpret_cast<const char*>(data), size}, random);
  return mutated.copy(reinterpret_cast<char*>(data), max_size);
}
}
