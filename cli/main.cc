// The `tensorwise` command; docs/cli.md is its manual.
#include <csignal>
#include <iostream>
#include <new>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/str_replace.h"
#include "tensorwise/cli/command_line.h"
#include "tensorwise/cli/inputs.h"
#include "tensorwise/cuda/device.h"
#include "tensorwise/jit/function.h"
#include "tensorwise/nested/format.h"
#include "tensorwise/nested/io/files.h"
#include "tensorwise/nested/io/input_file.h"
#include "tensorwise/nested/io/json.h"
#include "tensorwise/nested/io/output_file.h"
#include "tensorwise/nested/io/text_file.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

void PrintLines(std::ostream& out, const std::string& text) {
  out << text << (text.ends_with('\n') ? "" : "\n");
}

absl::StatusOr<Function> CompileProgram(const CommandLine& line, Device device) {
  const CompileOptions options = {.device = device, .products = line.products};
  if (line.program) return Compile(*line.program, options);
  TW_ASSIGN_OR_RETURN(const TextFile file, TextFile::Read(*line.program_file));
  return Compile(absl::StrReplaceAll(file.text, {{"\r\n", "\n"}, {"\r", "\n"}}), options);
}

absl::Status SaveResults(const std::string& path, absl::Span<const Value> results) {
  if (FormatOfName(path).value_or(FileFormat::kJson) == FileFormat::kJson) {
    return WriteFile(path, [&](std::ostream& out) {
      WriteJson(results, out);
      return absl::OkStatus();
    });
  }
  if (results.size() == 1) return Save(path, results[0]);
  std::vector<NamedValue> named;
  for (const Value& result : results) named.emplace_back(ResultName(named.size()), result);
  return Save(path, named);
}

absl::Status PrintResults(const CommandLine& line, absl::Span<const Value> results) {
  if (line.output_file) return SaveResults(*line.output_file, results);
  if (line.json) {
    WriteJson(results, std::cout);
  } else {
    for (const Value& result : results) PrintLines(std::cout, ToString(result));
  }
  return absl::OkStatus();
}

absl::Status Evaluate(const CommandLine& line, const Function& function, Arguments arguments) {
  {
    // The results go before the profile starts, so that its call reuses their memory.
    TW_ASSIGN_OR_RETURN(std::vector<Value> results, function.Run(arguments));
    for (Value& result : results) {
      TW_ASSIGN_OR_RETURN(result, result.To(Device()));
    }
    TW_RETURN_IF_ERROR(PrintResults(line, results));
  }
  if (line.profile) {
    TW_ASSIGN_OR_RETURN(const ProfileReport report, function.Profile(arguments));
    PrintLines(std::cerr, report.ToString());
  }
  return absl::OkStatus();
}

absl::Status Run(const CommandLine& line) try {
  if (line.action == Action::kHelp) {
    std::cout << Usage() << Help();
    return absl::OkStatus();
  }
  if (line.action == Action::kVersion) {
    std::cout << "tensorwise " TENSORWISE_VERSION "\n";
    return absl::OkStatus();
  }
  TW_ASSIGN_OR_RETURN(const Device device, line.cuda ? CudaDevice() : Device());
  if (line.threads) TW_RETURN_IF_ERROR(SetNumThreads(*line.threads));
  TW_ASSIGN_OR_RETURN(Function function, CompileProgram(line, device));
  if (!line.gradients.empty()) {
    TW_ASSIGN_OR_RETURN(function, function.Grad(line.gradients));
  }
  TW_ASSIGN_OR_RETURN(Inputs inputs,
                      ReadInputs(line, function.parameters(), function.optional_parameters()));
  std::vector<Argument> arguments;
  for (auto& input : inputs) {
    if (Value* value = std::get_if<Value>(&input.second)) {
      TW_ASSIGN_OR_RETURN(*value, value->To(device));
    }
    std::visit([&](const auto& value) { arguments.emplace_back(input.first, value); },
               input.second);
  }
  if (line.action == Action::kEval) return Evaluate(line, function, arguments);
  TW_ASSIGN_OR_RETURN(const Explanation explanation, function.Explain(arguments));
  PrintLines(std::cout, explanation.ToString());
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory");
}

int Main(absl::Span<const std::string_view> words) {
  const absl::StatusOr<CommandLine> line = ParseCommandLine(words);
  if (!line.ok()) {
    std::cerr << "tensorwise: " << line.status().message() << "\n" << Usage();
    return kBadUsage;
  }
  absl::Status status = Run(*line);
  if (!std::cout.flush()) status.Update(Invalid("cannot write to standard output"));
  if (status.ok()) return 0;
  PrintLines(std::cerr, "tensorwise: " + std::string(status.message()));
  return kFailure;
}

}  // namespace
}  // namespace tensorwise::cli

int main(int argc, char** argv) {
  // A file over the size limit is then an error to report, and its temporary is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  return tensorwise::cli::Main(std::vector<std::string_view>(argv + (argc > 0), argv + argc));
}
