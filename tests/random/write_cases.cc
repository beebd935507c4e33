// Prints hostile programs with their arguments and the interpreter's results, for numpy_test.py: a
// line of JSON for each batch that gives values.
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "fmt/ranges.h"
#include "tensorwise/tests/random/hostile_program.h"
#include "tensorwise/tests/random/seeds.h"

namespace tensorwise {
namespace {

std::string JsonOf(const std::vector<Tensor>& tensors) {
  std::vector<std::string> items;
  items.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    items.push_back(fmt::format(R"(["{}", [{}], "{}"])", DTypeName(tensor.dtype()),
                                fmt::join(tensor.shape(), ","),
                                absl::BytesToHexString(BytesOf(tensor))));
  }
  return fmt::format("[{}]", fmt::join(items, ","));
}

void WriteCases(int seed) {
  const HostileProgram program = MakeHostileProgram(seed);
  const Function function = Must(Compile(program.source));
  const Function earlier = Must(Compile(program.earlier_values));
  for (const Named& batch : program.batches) {
    const auto results = Interpret(function, batch);
    if (!results.ok() || !Interpret(earlier, batch).ok()) continue;
    std::vector<std::string> nested;
    std::vector<std::string> shared;
    for (const auto& [name, value] : batch) {
      (value.is_nested() ? nested : shared)
          .push_back(fmt::format(R"("{}": {})", name, JsonOf(TensorsOf(value))));
    }
    std::vector<std::string> wanted;
    for (const std::vector<Tensor>& members : *results) wanted.push_back(JsonOf(members));
    fmt::print(R"({{"seed": {}, "program": "{}", "tolerance": {}, )"
               R"("nested": {{{}}}, "shared": {{{}}}, "results": [{}]}}{})",
               seed, absl::StrReplaceAll(program.source, {{"\n", "\\n"}}),
               program.tolerance.relative, fmt::join(nested, ","), fmt::join(shared, ","),
               fmt::join(wanted, ","), "\n");
  }
}

}  // namespace
}  // namespace tensorwise

int main() try {
  const auto [first, end] = tensorwise::SeedRange(500);
  for (int seed = first; seed < end; ++seed) tensorwise::WriteCases(seed);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
