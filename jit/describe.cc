#include "tensorwise/jit/describe.h"

#include <iterator>

#include "fmt/format.h"
#include "tensorwise/nested/nested_tensor.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

std::string Duration(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.1f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

std::string Counted(int count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

ResultType TypeOfOutput(const ops::Graph& graph, ops::Output output) {
  const ops::Node& node = graph[output.node];
  ResultType type{.dtype = node.dtype, .nested = output.per_member};
  for (const ops::Dim dim : node.shape) type.shape.push_back(dim.symbol ? kRagged : dim.fixed);
  if (!node.shape.empty() && node.shape[0].symbol && graph.keeps.empty()) {
    const ops::Symbol& symbol = graph.symbols[node.shape[0].symbol];
    if (symbol.kind == ops::SymbolKind::kInputAxis && symbol.axis == 0) {
      type.lengths_of = graph.inputs[symbol.input].name;
    }
  }
  return type;
}

}  // namespace

std::string Explanation::ToString() const {
  return fmt::format("{}, {}, {}\n\n== graph\n{}\n== plan\n{}\n== loops\n{}\n== code\n{}",
                     Counted(launches, "launch", "launches"), Counted(sweeps, "sweep", "sweeps"),
                     Counted(temporaries, "temporary", "temporaries"), graph, plan, loops, code);
}

std::string ProfileReport::ToString() const {
  std::string text =
      fmt::format("{:>10} {:>6} {:>8} {:>8}  {}\n", "time", "share", "GB/s", "GFLOP/s", "source");
  auto per = [](double amount, double whole) { return whole > 0 ? amount / whole : 0; };
  for (const StageProfile& stage : stages) {
    fmt::format_to(std::back_inserter(text), "{:>10} {:>5.0f}% {:>8.1f} {:>8.1f}  {}\n",
                   Duration(stage.seconds), 100 * per(stage.seconds, seconds),
                   per(stage.bytes, stage.seconds) / 1e9, per(stage.flops, stage.seconds) / 1e9,
                   stage.kind.empty()     ? stage.source
                   : stage.source.empty() ? stage.kind
                                          : fmt::format("{}  ({})", stage.source, stage.kind));
  }
  return text + fmt::format("{:>10} in all\n", Duration(seconds));
}

namespace jit {

absl::StatusOr<Explanation> Describe(const Specialisation& code, const CompileOptions& options) {
  Explanation explanation{.drops_members = !code.graph.keeps.empty(),
                          .graph = ops::ToString(code.graph)};
  for (const ops::Output output : code.graph.outputs) {
    explanation.results.push_back(TypeOfOutput(code.graph, output));
  }
  for (const Pass& pass : code.passes) {
    const Plan& plan = pass.plan;
    if (&pass != code.passes.data()) explanation.plan += "of the members that are kept:\n";
    explanation.plan += ToString(plan);
    explanation.launches += static_cast<int>(plan.launches.size());
    // The lengths that are computed become offsets, and so hold no value.
    for (const Phase& phase : plan.phases) {
      explanation.launches += static_cast<int>(phase.routines.size());
      for (const Binding& binding : phase.bindings)
        explanation.temporaries -= binding.lengths ? 1 : 0;
    }
    for (const Array& array : plan.arrays) {
      explanation.temporaries += array.kind == ArrayKind::kTemporary ? 1 : 0;
    }
    for (const Launch& launch : plan.launches) {
      for (const Stage& stage : launch.stages) explanation.sweeps += stage.IsSweep() ? 1 : 0;
      for (const Buffer& buffer : launch.buffers) {
        explanation.temporaries += buffer.size.IsFixed() || buffer.array || buffer.home ? 0 : 1;
      }
    }
    Explanation part;
    TW_RETURN_IF_ERROR(BackendOf(code.device).Explain(plan, options, part));
    explanation.plan += part.plan;
    explanation.loops += part.loops;
    explanation.code += part.code;
  }
  return explanation;
}

}  // namespace jit
}  // namespace tensorwise
