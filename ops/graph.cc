#include "tensorwise/ops/graph.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "fmt/ranges.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::ops {
namespace {

std::string DescribeLength(const Graph& graph, Dim dim, int64_t length) {
  if (!dim.symbol) return fmt::format("it is combined with a fixed extent of {}", length);
  const Symbol& symbol = graph.symbols[dim.symbol];
  switch (symbol.kind) {
    case SymbolKind::kInputAxis:
      return fmt::format("{} has length {}{}", graph.inputs[symbol.input].name, length,
                         symbol.axis > 0 ? fmt::format(" on axis {}", symbol.axis) : "");
    case SymbolKind::kComputed:
      return fmt::format("{} has length {}", symbol.what, length);
    case SymbolKind::kCommon:
      return fmt::format("a batch_ function needs the first member's length, {}", length);
  }
  TW_UNREACHABLE();
}

absl::Status DataError(int64_t member, const std::string& message) {
  return member < 0 ? Invalid("{}", message) : Invalid("member {}: {}", member, message);
}

std::string Describe(const Graph& graph, const Node& node) {
  switch (node.kind) {
    case NodeKind::kInput:
      return fmt::format("input {}", graph.inputs[node.index].name);
    case NodeKind::kConstant:
      return node.literal.ToString();
    case NodeKind::kIota:
      return "iota";
    case NodeKind::kExtent:
      return ToString(Dim::Of(node.symbol));
    case NodeKind::kMemberIndex:
      return "member_index";
    case NodeKind::kMemberCount:
      return "member_count";
    case NodeKind::kMap:
      return std::string(OpName(node.op));
    case NodeKind::kView:
      return fmt::format("view[{}]", fmt::join(node.axes, ","));
    case NodeKind::kGather:
      return fmt::format("gather[{}]", fmt::join(node.axes, ","));
    case NodeKind::kReshape:
      return "reshape";
    case NodeKind::kRoutine:
      return fmt::format("{}[{}]{}", RoutineName(node.routine), node.axes[0],
                         node.routine == Routine::kScan ? fmt::format(" {}", OpName(node.op)) : "");
    case NodeKind::kHistogram:
      return "histogram";
    case NodeKind::kScatter:
      return node.CombinesMembers() ? "batch_scatter" : "scatter";
    case NodeKind::kReduce:
      if (node.IsProduct()) return fmt::format("product[{}]", fmt::join(node.axes, ","));
      return fmt::format("reduce[{}] {}", fmt::join(node.axes, ","), OpName(node.op));
    case NodeKind::kBatchReduce:
      return fmt::format("batch_reduce {}", OpName(node.op));
    case NodeKind::kCheck:
      return fmt::format("check \"{}\"", graph.messages[node.index]);
  }
  TW_UNREACHABLE();
}

std::string Describe(const Graph& graph, const Symbol& symbol) {
  switch (symbol.kind) {
    case SymbolKind::kInputAxis:
      return fmt::format("{}.shape[{}]", graph.inputs[symbol.input].name, symbol.axis);
    case SymbolKind::kComputed:
      return fmt::format("%{}", symbol.node.index);
    case SymbolKind::kCommon:
      return fmt::format("common {}", ToString(Dim::Of(symbol.of)));
  }
  TW_UNREACHABLE();
}

void VerifyShape(const Node& node, const Node& operand, bool is_first) {
  switch (node.kind) {
    case NodeKind::kGather:
      TW_CHECK(is_first ? node.axes.size() == operand.shape.size() : node.shape == operand.shape);
      for (size_t k = 0; is_first && k < node.axes.size(); ++k) {
        TW_CHECK(node.axes[k] < 0 || operand.shape[k].IsOne() == node.shape[node.axes[k]].IsOne());
      }
      break;
    case NodeKind::kReshape:
    case NodeKind::kHistogram:
      break;
    case NodeKind::kScatter:
      TW_CHECK(is_first ? node.dtype == DType::kFloat32 || node.dtype == DType::kFloat64
                        : operand.dtype == DType::kInt64);
      break;
    case NodeKind::kRoutine:
      TW_CHECK(node.shape.size() == operand.shape.size());
      return;
    case NodeKind::kView:
      TW_CHECK(node.axes.size() == operand.shape.size());
      for (size_t k = 0; k < node.axes.size(); ++k) {
        TW_CHECK(node.axes[k] < 0 ? operand.shape[k].IsOne()
                                  : node.axes[k] < std::ssize(node.shape));
      }
      break;
    case NodeKind::kReduce:
      TW_CHECK(std::ranges::is_sorted(node.axes));
      TW_CHECK(!node.IsProduct() || (operand.kind == NodeKind::kMap &&
                                     (operand.op == Op::kMultiply || operand.op == Op::kDotBits) &&
                                     node.axes[0] == std::ssize(node.shape)));
      TW_CHECK(node.shape.size() + node.axes.size() == operand.shape.size());
      break;
    case NodeKind::kBatchReduce:
      TW_CHECK(node.shape.size() == operand.shape.size());
      break;
    default:
      TW_CHECK(node.shape == operand.shape);
  }
  TW_CHECK(node.kind == NodeKind::kMap || !is_first || node.dtype == operand.dtype);
}

void VerifyRows(const Graph& graph, const Node& scatter) {
  const Dims& values = graph[scatter.operands[0]].shape;
  const Dims& slots = graph[scatter.operands[1]].shape;
  TW_CHECK(slots.size() <= values.size() && std::equal(slots.begin(), slots.end(), values.begin()));
  const auto row = absl::MakeConstSpan(values).subspan(slots.size());
  TW_CHECK(row.size() < scatter.shape.size());
  TW_CHECK(row == absl::MakeConstSpan(scatter.shape).last(row.size()));
  for (Dim dim : row) TW_CHECK(!dim.symbol);
}

}  // namespace

std::vector<bool> NeededBy(const Graph& graph, absl::Span<const NodeId> roots) {
  std::vector<bool> needed(graph.nodes.size());
  for (NodeId root : roots) needed[root.index] = true;
  for (int32_t i = graph.nodes.size(); i-- > 0;) {
    if (!needed[i]) continue;
    for (NodeId operand : graph[{i}].operands) needed[operand.index] = true;
    for (Dim dim : graph[{i}].shape) {
      if (const NodeId length = graph.LengthOf(dim)) needed[length.index] = true;
    }
  }
  return needed;
}

Literal Identity(Op op, DType dtype) {
  switch (op) {
    case Op::kAdd:
      return Literal::Integer(dtype, 0);
    case Op::kMultiply:
      return Literal::Integer(dtype, 1);
    case Op::kMinimum:
      return Literal::Highest(dtype);
    case Op::kMaximum:
      return Literal::Lowest(dtype);
    default:
      TW_UNREACHABLE();
  }
}

AxisList InOrder(size_t rank) {
  AxisList axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

int PlaceOf(const AxisList& axes, int axis) {
  return static_cast<int>(std::ranges::find(axes, axis) - axes.begin());
}

AxisList OtherAxes(size_t rank, const AxisList& axes) {
  AxisList others;
  for (int axis : InOrder(rank)) {
    if (!std::ranges::count(axes, axis)) others.push_back(axis);
  }
  return others;
}

absl::Status LengthError(const Graph& graph, int64_t member, Dim a, int64_t length_a, Dim b,
                         int64_t length_b) {
  if (!a.symbol) return LengthError(graph, member, b, length_b, a, length_a);
  const std::string first = DescribeLength(graph, a, length_a);
  const bool alike = first == DescribeLength(graph, b, length_a);
  return DataError(member, fmt::format("{} but {}", first,
                                       alike ? fmt::format("another has length {}", length_b)
                                             : DescribeLength(graph, b, length_b)));
}

absl::Status CheckError(const Graph& graph, int64_t member, int message, Literal culprit) {
  return DataError(member, fmt::format(fmt::runtime(graph.messages[message]), culprit.ToString()));
}

std::string ToString(Dim dim) {
  return dim.symbol ? fmt::format("n{}", dim.symbol.index) : fmt::format("{}", dim.fixed);
}

std::string ToString(const Graph& graph) {
  std::string text;
  auto out = std::back_inserter(text);
  for (SymbolId id : graph.symbols.ids()) {
    fmt::format_to(out, "{} = {}\n", ToString(Dim::Of(id)), Describe(graph, graph.symbols[id]));
  }
  for (const auto& [a, b] : graph.equalities) {
    fmt::format_to(out, "require {} == {}\n", ToString(a), ToString(b));
  }
  for (NodeId id : graph.nodes.ids()) {
    const Node& node = graph[id];
    std::vector<std::string> dims;
    for (Dim dim : node.shape) dims.push_back(ToString(dim));
    fmt::format_to(out, "%{}: {}{}[{}] = {}", id.index, node.per_member ? "" : "shared ",
                   DTypeName(node.dtype), fmt::join(dims, ","), Describe(graph, node));
    for (NodeId operand : node.operands) fmt::format_to(out, " %{}", operand.index);
    text += '\n';
  }
  for (const Keep& keep : graph.keeps) fmt::format_to(out, "keep %{}\n", keep.condition.index);
  for (const Output& output : graph.outputs) {
    fmt::format_to(out, "result {}%{}\n", output.per_member ? "" : "shared ", output.node.index);
  }
  return text;
}

void Verify(const Graph& graph) {
  for (NodeId id : graph.nodes.ids()) {
    const Node& node = graph[id];
    for (const NodeId& operand : node.operands) {
      TW_CHECK(operand && operand < id);
      VerifyShape(node, graph[operand], &operand == node.operands.data());
    }
    if (node.kind == NodeKind::kScatter) VerifyRows(graph, node);
    for (Dim dim : node.shape) TW_CHECK(node.per_member || !graph.IsPerMember(dim));
  }
  for (const Output& output : graph.outputs) {
    TW_CHECK(output.per_member || !graph[output.node].per_member);
  }
}

}  // namespace tensorwise::ops
