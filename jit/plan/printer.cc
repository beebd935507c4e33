#include <iterator>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "fmt/ranges.h"
#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::jit {
namespace {

std::string Name(VariableId variable) { return fmt::format("i{}", variable.index); }

std::string Name(const Plan& plan, ArrayId id) {
  const Array& array = plan.arrays[id];
  if (array.kind == ArrayKind::kTemporary) return fmt::format("temporary {}", id.index);
  return fmt::format("{} {}", array.kind == ArrayKind::kInput ? "input" : "result", array.index);
}

std::string ToString(const Address& address) {
  std::vector<std::string> parts;
  for (const auto& [index, stride] : address) {
    if (!index.variable) {
      parts.push_back(ToString(stride * Size{index.constant}));
    } else {
      parts.push_back(Name(index.variable) + (stride == Size() ? "" : "*" + ToString(stride)));
    }
  }
  return parts.empty() ? "0" : fmt::format("{}", fmt::join(parts, " + "));
}

class LaunchPrinter {
 public:
  LaunchPrinter(const Plan& plan, const Launch& launch, std::string& text)
      : plan_(plan), launch_(launch), text_(text) {}

  void Print() {
    for (BufferId id : launch_.buffers.ids()) {
      const Buffer& buffer = launch_.buffers[id];
      Line(1, fmt::format("b{}: {}[{}] {}", id.index, DTypeName(buffer.dtype),
                          ToString(buffer.size), Describe(buffer)));
    }
    for (const Stage& stage : launch_.stages) {
      if (stage.IsSweep()) {
        Line(1, fmt::format("sweep{}, in chunks of {}:",
                            stage.blind  ? " over packed rows"
                            : stage.flat ? " (can be flat)"
                                         : "",
                            stage.chunk_length));
      } else {
        Line(1, "scalars:");
      }
      Print(stage.body, 2);
    }
  }

 private:
  void Line(int depth, const std::string& line) {
    fmt::format_to(std::back_inserter(text_), "{:{}}{}\n", "", 2 * depth, line);
  }

  std::string Describe(const Buffer& buffer) const {
    if (buffer.home) return fmt::format("scratch for a block, or in b{}", buffer.home.index);
    if (buffer.storage == Storage::kBlock) return "scratch for a block";
    if (buffer.storage == Storage::kLoop) return "scratch for a loop";
    if (buffer.storage == Storage::kConstant) return "panels, kept";
    return (buffer.storage == Storage::kPartial ? "partial of " : "") + Name(plan_, buffer.array);
  }

  // Prints the operations under `id` that have no name yet, and returns its own.
  std::string Operand(TermId id, int depth, absl::flat_hash_map<TermId, std::string>& names) {
    if (const auto found = names.find(id); found != names.end()) return found->second;
    const Term& term = launch_.terms[id];
    switch (term.kind) {
      case TermKind::kConstant:
        return term.literal.ToString();
      case TermKind::kLoad:
        return fmt::format("b{}[{}]", term.buffer.index, ToString(term.address));
      case TermKind::kGather: {
        const std::string offset = Operand(term.operands[0], depth, names);
        const std::string ok = Operand(term.operands[1], depth, names);
        Line(depth, fmt::format("t{} = b{}[{} + {}] if {}", id.index, term.buffer.index,
                                ToString(term.address), offset, ok));
        return names[id] = fmt::format("t{}", id.index);
      }
      case TermKind::kPosition:
        return ToString(term.address);
      case TermKind::kMemberIndex:
        return "member";
      case TermKind::kMemberCount:
        return "members";
      case TermKind::kReduced:
        return fmt::format("r{}", term.index);
      default:
        std::vector<std::string> operands;
        for (TermId operand : term.operands) operands.push_back(Operand(operand, depth, names));
        const std::string_view name = term.kind == TermKind::kCheck ? "check"
                                      : term.op == Op::kCast        ? DTypeName(term.dtype)
                                                                    : ops::OpName(term.op);
        Line(depth, fmt::format("t{} = {}({})", id.index, name, fmt::join(operands, ", ")));
        return names[id] = fmt::format("t{}", id.index);
    }
  }

  void Print(const Body& body, int depth) {
    for (const Loop& loop : body.loops) {
      Line(depth, fmt::format("for {} < {}{}{}{}:", Name(loop.variable),
                              ToString(launch_.terms.ExtentOf(loop.variable)),
                              loop.lanes > 1 ? fmt::format(", {} lanes", loop.lanes) : "",
                              loop.tiling == Tiling::kRows      ? ", in blocks"
                              : loop.panels                     ? ", in tiles, packed once"
                              : loop.tiling == Tiling::kColumns ? ", in tiles"
                                                                : "",
                              loop.pairs ? ", of bfloat16" : ""));
      Print(loop.body, depth + 1);
    }
    absl::flat_hash_map<TermId, std::string> names;
    for (const Action& action : body.actions) {
      const std::string value = Operand(action.value, depth, names);
      const std::string target = action.result
                                     ? Operand(action.result, depth, names)
                                     : fmt::format("b{}[{}]", action.buffer.index,
                                                   action.slot ? Operand(action.slot, depth, names)
                                                               : ToString(action.address));
      Line(depth, fmt::format("{} {}= {}", target,
                              action.finds                        ? "first"
                              : action.kind == ActionKind::kStore ? ""
                                                                  : ops::OpName(action.op),
                              value));
    }
  }

  const Plan& plan_;
  const Launch& launch_;
  std::string& text_;
};

}  // namespace

std::string ToString(const Plan& plan) {
  std::string text;
  auto print = [&](int launch, std::string_view when) {
    text += fmt::format("launch {}, {}:\n", launch, when);
    LaunchPrinter(plan, plan.launches[launch], text).Print();
  };
  for (const Phase& phase : plan.phases) {
    for (const Binding& binding : phase.bindings) {
      if (binding.launch >= 0) print(binding.launch, "unless these lengths are remembered");
    }
    for (const RoutineStep& step : phase.routines) {
      text += fmt::format("{} = {} of {}{}{}\n", Name(plan, step.result), RoutineName(step.routine),
                          Name(plan, step.first),
                          step.second == step.first ? "" : " and " + Name(plan, step.second),
                          step.scales ? ", times " + Name(plan, step.scales) : "");
    }
    for (int launch : phase.launches) {
      print(launch, plan.launches[launch].parts        ? "for each part of the packed rows"
                    : plan.launches[launch].constant   ? "in the first call"
                    : plan.launches[launch].per_member ? "for each member"
                                                       : "once");
    }
  }
  return text;
}

}  // namespace tensorwise::jit
