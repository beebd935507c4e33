#include "tensorwise/jit/profiler.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "fmt/ranges.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit {
namespace {

std::string OnOneLine(std::string_view source, ops::SourceSpan span) {
  std::string text(source.substr(span.begin, span.end - span.begin));
  absl::RemoveExtraAsciiWhitespace(&text);
  std::ranges::replace(text, '\n', ' ');
  return text;
}

std::string SourceOf(const Stage& stage, std::string_view source) {
  std::vector<ops::SourceSpan> spans;
  ForEachBody(stage.body, [&](const Body& body, absl::Span<const Loop* const>) {
    for (const Action& action : body.actions) {
      if (action.span != ops::SourceSpan()) spans.push_back(action.span);
    }
  });
  std::ranges::sort(spans, {},
                    [](ops::SourceSpan span) { return std::pair(span.begin, -span.end); });
  std::vector<std::string> texts;
  ops::SourceSpan last;
  for (ops::SourceSpan span : spans) {
    if (!texts.empty() && last.Contains(span)) continue;
    last = span;
    texts.push_back(OnOneLine(source, span));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

// One function, such as softmax, may take several stages.
std::string KindOf(const Stage& stage) {
  if (!stage.IsSweep()) return "scalars";
  std::vector<std::string_view> steps;
  for (const Action& action : stage.sweep().body.actions) {
    const std::string_view step =
        action.kind == ActionKind::kStore ? "store" : ops::OpName(action.op);
    if (!std::ranges::count(steps, step)) steps.push_back(step);
  }
  return fmt::format("sweep{}{}", steps.empty() ? "" : ": ", fmt::join(steps, ", "));
}

double SecondsSince(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

absl::Status Profiler::Time(const Executable& executable, const Launch& launch, LaunchCall& call) {
  std::vector<double> times(launch.stages.size());
  call.stage_times = times.data();
  const auto start = std::chrono::steady_clock::now();
  TW_RETURN_IF_ERROR(executable.Run(call));
  const double seconds = SecondsSince(start);

  const double all = std::accumulate(times.begin(), times.end(), 0.0);
  for (size_t i = 0; i < times.size(); ++i) {
    stages_.push_back({.source = SourceOf(launch.stages[i], source_),
                       .kind = KindOf(launch.stages[i]),
                       .seconds = all > 0 ? seconds * times[i] / all : 0,
                       .bytes = Total(launch.stages[i].bytes, launch, call),
                       .flops = Total(launch.stages[i].flops, launch, call)});
    if (!call.library.empty()) stages_.back().kind += fmt::format(", by {}", call.library);
  }
  return absl::OkStatus();
}

absl::Status Profiler::Time(Device device, ops::SourceSpan span, std::string_view kind,
                            int64_t bytes, absl::FunctionRef<absl::Status()> step) {
  const auto start = std::chrono::steady_clock::now();
  TW_RETURN_IF_ERROR(step());
  TW_RETURN_IF_ERROR(device.Synchronize());
  stages_.push_back({OnOneLine(source_, span), std::string(kind), SecondsSince(start),
                     static_cast<double>(bytes)});
  return absl::OkStatus();
}

}  // namespace tensorwise::jit
