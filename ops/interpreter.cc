#include "tensorwise/ops/interpreter.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "tensorwise/nested/status.h"

namespace tensorwise::ops {
namespace {

constexpr int64_t kShared = -1;

using Elements = std::vector<Literal>;

// A running reduction.
class Accumulator {
 public:
  Accumulator(Op op, DType dtype) : op_(op), value_(Identity(op, dtype)) {}

  void Add(Literal element) {
    if (SumsFloats()) sum_ += element.AsDouble();
    value_ = Evaluate(op_, value_.dtype, {value_, element});
  }
  Literal Result() const {
    return SumsFloats() ? Literal::Float(value_.dtype, static_cast<double>(sum_)) : value_;
  }

 private:
  bool SumsFloats() const { return op_ == Op::kAdd && IsFloat(value_.dtype); }

  Op op_;
  Literal value_;
  long double sum_ = 0;
};

Elements ResultsOf(const std::vector<Accumulator>& accumulators) {
  Elements elements;
  for (const Accumulator& accumulator : accumulators) elements.push_back(accumulator.Result());
  return elements;
}

// On one line of each operand. The result may be longer than is wanted.
Elements RunRoutine(const Node& node, const Elements& first, const Elements& second) {
  Elements made;
  if (node.routine == Routine::kScan) {
    Accumulator total(node.op, node.dtype);
    for (Literal element : first) {
      total.Add(element);
      made.push_back(total.Result());
    }
  } else if (node.routine == Routine::kLinearScan) {
    made = second;
    for (size_t i = 1; i < made.size(); ++i) {
      const Literal carried = Evaluate(Op::kMultiply, node.dtype, {first[i], made[i - 1]});
      made[i] = Evaluate(Op::kAdd, node.dtype, {carried, second[i]});
    }
  } else if (node.routine == Routine::kCompress) {
    for (size_t i = 0; i < first.size(); ++i) {
      if (second[i].bits != 0) made.push_back(first[i]);
    }
  } else {
    std::vector<int64_t> order(first.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      if (std::isnan(first[b].AsDouble())) return !std::isnan(first[a].AsDouble());
      return Evaluate(Op::kLess, DType::kBool, {first[a], first[b]}).bits != 0;
    });
    if (node.routine == Routine::kTop) std::ranges::reverse(order);
    for (int64_t i : order) {
      made.push_back(node.routine == Routine::kArgsort ? Literal::Integer(node.dtype, i)
                                                       : first[i]);
    }
  }
  return made;
}

int64_t SizeOf(const Shape& shape) {
  int64_t size = 1;
  for (int64_t extent : shape) size *= extent;
  return size;
}

// For the element at `position` of `shape`, its position in an array whose axis k is `axes[k]` of
// `shape`, or has extent 1 if that is -1.
int64_t Project(int64_t position, const Shape& shape, const AxisList& axes) {
  Shape index(shape.size());
  for (size_t k = shape.size(); k-- > 0; position /= shape[k]) index[k] = position % shape[k];
  int64_t projected = 0;
  for (int axis : axes) projected = axis < 0 ? projected : projected * shape[axis] + index[axis];
  return projected;
}

// Errors in the data are thrown as a Status.
class Interpreter {
 public:
  Interpreter(const Graph& graph, absl::Span<const Value> inputs, int64_t members)
      : graph_(graph), inputs_(inputs), members_(members) {}

  std::vector<std::vector<Tensor>> Run() {
    std::vector<NodeId> roots;
    roots.reserve(graph_.outputs.size());
    for (const Output& output : graph_.outputs) roots.push_back(output.node);
    const std::vector<bool> needed = NeededBy(graph_, roots);
    // Each member goes as far as it can alone, so that the first at fault is the one named.
    CheckEqualities(kShared, graph_.equalities.size(), /*after_batch=*/false);
    for (int64_t member = 0; member < members_; ++member) {
      if (!IsKept(member)) continue;
      kept_.push_back(member);
      CheckEqualities(member, graph_.equalities.size(), /*after_batch=*/false);
      for (NodeId id : graph_.nodes.ids()) {
        if (needed[id.index] && !graph_[id].after_batch) Of(id, member);
      }
    }
    std::vector<int64_t> all = kept_;
    all.insert(all.begin(), kShared);
    std::vector<std::vector<Tensor>> results(graph_.outputs.size());
    for (int64_t member : all) {
      CheckEqualities(member, graph_.equalities.size(), /*after_batch=*/true);
      for (size_t i = 0; i < results.size(); ++i) {
        const Output& output = graph_.outputs[i];
        if (output.per_member == (member == kShared)) continue;
        results[i].push_back(ToTensor(output.node, member));
      }
    }
    return results;
  }

 private:
  void CheckEqualities(int64_t member, size_t count, bool after_batch) {
    auto is_late = [&](Dim dim) {
      // No member is yet known to be the first.
      if (member == kShared && dim.symbol && graph_.symbols[dim.symbol].of) return true;
      return graph_.LengthOf(dim) && graph_[graph_.LengthOf(dim)].after_batch;
    };
    for (const auto& [a, b] : absl::MakeSpan(graph_.equalities).first(count)) {
      if ((graph_.IsPerMember(a) || graph_.IsPerMember(b)) == (member == kShared)) continue;
      if ((is_late(a) || is_late(b)) != after_batch) continue;
      if (Length(a, member) == Length(b, member)) continue;
      throw LengthError(graph_, member, a, Length(a, member), b, Length(b, member));
    }
  }

  bool IsKept(int64_t member) {
    return std::ranges::all_of(graph_.keeps, [&](const Keep& keep) {
      CheckEqualities(member, keep.equalities, /*after_batch=*/false);
      return Of(keep.condition, member)[0].bits != 0;
    });
  }

  Tensor ToTensor(NodeId id, int64_t member) {
    absl::StatusOr<Tensor> tensor = Tensor::Allocate(graph_[id].dtype, ShapeOf(id, member));
    if (!tensor.ok()) throw absl::Status(tensor.status());
    int64_t index = 0;
    for (Literal element : Of(id, member)) element.Store(tensor->mutable_data(), index++);
    return *std::move(tensor);
  }

  Tensor InputTensor(int input, int64_t member) const {
    const Value& value = inputs_[input];
    return value.is_nested() ? *value.nested().Member(member) : value.tensor();
  }

  int64_t Length(Dim dim, int64_t member) {
    if (!dim.symbol) return dim.fixed;
    const Symbol& symbol = graph_.symbols[dim.symbol];
    switch (symbol.kind) {
      case SymbolKind::kInputAxis:
        return InputTensor(symbol.input, member).shape()[symbol.axis];
      case SymbolKind::kComputed:
        return Of(symbol.node, member)[0].AsInteger();
      case SymbolKind::kCommon:
        return kept_.empty() ? 0 : Length(Dim::Of(symbol.of), kept_[0]);
    }
    TW_UNREACHABLE();
  }

  Shape ShapeOf(NodeId id, int64_t member) {
    Shape shape;
    for (Dim dim : graph_[id].shape) shape.push_back(Length(dim, member));
    return shape;
  }

  const Elements& Of(NodeId id, int64_t member) {
    if (!graph_[id].per_member) member = kShared;
    const std::pair key(id, member);
    if (!values_.contains(key)) values_.emplace(key, Compute(id, member));
    return values_.at(key);
  }

  Elements Compute(NodeId id, int64_t member) {
    const Node& node = graph_[id];
    const Shape shape = ShapeOf(id, member);
    if (node.kind == NodeKind::kReduce || node.kind == NodeKind::kBatchReduce) {
      return Reduce(node, member, SizeOf(shape));
    }
    if (node.kind == NodeKind::kHistogram) return Histogram(node);
    if (node.kind == NodeKind::kScatter) return Scatter(node, member, SizeOf(shape));
    if (node.kind == NodeKind::kGather) return Gather(node, member, shape);
    if (node.kind == NodeKind::kRoutine) return Apply(node, member, shape);
    if (node.kind == NodeKind::kReshape) {
      Elements elements = Of(node.operands[0], member);
      TW_CHECK(node.index == 0 || std::ssize(elements) == SizeOf(shape));
      elements.resize(SizeOf(shape), {node.dtype});
      return elements;
    }
    std::vector<const Elements*> operands;
    for (NodeId operand : node.operands) operands.push_back(&Of(operand, member));
    std::optional<Tensor> input;
    if (node.kind == NodeKind::kInput) input = InputTensor(node.index, member);

    Elements elements(SizeOf(shape));
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      if (input) {
        elements[i] = Literal::Load(node.dtype, input->data(), i);
      } else if (node.kind == NodeKind::kView) {
        elements[i] = (*operands[0])[Project(i, shape, node.axes)];
      } else {
        absl::InlinedVector<Literal, 3> given;
        for (const Elements* operand : operands) given.push_back((*operand)[i]);
        elements[i] = Element(node, member, i, given);
      }
    }
    return elements;
  }

  Literal Element(const Node& node, int64_t member, int64_t position,
                  absl::Span<const Literal> operands) {
    switch (node.kind) {
      case NodeKind::kConstant:
        return node.literal;
      case NodeKind::kIota:
        return Literal::Integer(node.dtype, position);
      case NodeKind::kExtent:
        return Literal::Integer(node.dtype, Length(Dim::Of(node.symbol), member));
      case NodeKind::kMemberIndex:
        return Literal::Integer(node.dtype, member);
      case NodeKind::kMemberCount:
        return Literal::Integer(node.dtype, std::ssize(kept_));
      case NodeKind::kMap:
        return Evaluate(node.op, node.dtype, operands);
      case NodeKind::kCheck:
        if (!operands[1].bits) throw CheckError(graph_, member, node.index, operands[2]);
        return operands[0];
      default:
        TW_UNREACHABLE();
    }
  }

  Elements Reduce(const Node& node, int64_t member, int64_t size) {
    const NodeId operand = node.operands[0];
    AxisList kept;
    for (int axis = 0; axis < std::ssize(graph_[operand].shape); ++axis) {
      if (!std::ranges::count(node.axes, axis)) kept.push_back(axis);
    }
    std::vector<Accumulator> accumulators(size, Accumulator(node.op, node.dtype));
    const bool batch = node.kind == NodeKind::kBatchReduce;
    for (int64_t m : batch ? kept_ : std::vector{member}) {
      const Shape shape = ShapeOf(operand, m);
      int64_t position = 0;
      for (Literal element : Of(operand, m)) {
        accumulators[Project(position++, shape, kept)].Add(element);
      }
    }
    return ResultsOf(accumulators);
  }

  Elements Histogram(const Node& node) {
    std::vector<Accumulator> bins(node.shape[0].fixed, Accumulator(Op::kAdd, node.dtype));
    for (int64_t member : kept_) {
      const Elements& weights = Of(node.operands[0], member);
      const Elements& slots = Of(node.operands[1], member);
      for (size_t i = 0; i < slots.size(); ++i) bins.at(slots[i].AsInteger()).Add(weights[i]);
    }
    return ResultsOf(bins);
  }

  Elements Scatter(const Node& node, int64_t member, int64_t size) {
    std::vector<Accumulator> sums(size, Accumulator(Op::kAdd, node.dtype));
    for (int64_t m : node.CombinesMembers() ? kept_ : std::vector{member}) {
      const Elements& values = Of(node.operands[0], m);
      const Elements& slots = Of(node.operands[1], m);
      for (size_t i = 0; i < values.size(); ++i) {
        const size_t width = values.size() / slots.size();
        const uint64_t slot = slots[i / width].bits;
        if (slot < sums.size() / width) sums[slot * width + i % width].Add(values[i]);
      }
    }
    return ResultsOf(sums);
  }

  Elements Gather(const Node& node, int64_t member, const Shape& shape) {
    for (NodeId operand : node.operands) Of(operand, member);
    const Elements& source = Of(node.operands[0], member);
    const Shape extents = ShapeOf(node.operands[0], member);
    Elements elements(SizeOf(shape), {node.dtype});
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      int64_t from = 0;
      bool inside = true;
      for (size_t k = 0, given = 0; k < extents.size(); ++k) {
        const bool indexed = node.axes[k] < 0;
        const int64_t index = indexed ? Of(node.operands[++given], member)[i].AsInteger()
                                      : Project(i, shape, {node.axes[k]});
        const bool in_range = index >= 0 && index < extents[k];
        TW_CHECK(in_range || (indexed && (node.index >> (given - 1) & 1) == 0));
        inside &= in_range;
        from = inside ? from * extents[k] + index : 0;
      }
      if (inside) elements[i] = source[from];
    }
    return elements;
  }

  // Takes each line of elements along the axis by itself.
  Elements Apply(const Node& node, int64_t member, const Shape& shape) {
    const int axis = node.axes[0];
    const int64_t length = ShapeOf(node.operands[0], member)[axis];
    const int64_t width = SizeOf({shape.begin() + axis + 1, shape.end()});
    Elements elements(SizeOf(shape));
    for (NodeId operand : node.operands) Of(operand, member);
    for (int64_t line = 0; line * shape[axis] < std::ssize(elements); ++line) {
      auto place = [&](int64_t i, int64_t extent) {
        return (line / width * extent + i) * width + line % width;
      };
      auto line_of = [&](NodeId operand) {
        Elements values;
        for (int64_t i = 0; i < length; ++i)
          values.push_back(Of(operand, member)[place(i, length)]);
        return values;
      };
      const Elements made =
          RunRoutine(node, line_of(node.operands[0]), line_of(node.operands.back()));
      for (int64_t i = 0; i < shape[axis]; ++i) elements[place(i, shape[axis])] = made.at(i);
    }
    return elements;
  }

  const Graph& graph_;
  absl::Span<const Value> inputs_;
  int64_t members_;
  std::vector<int64_t> kept_;
  std::map<std::pair<NodeId, int64_t>, Elements> values_;
};

}  // namespace

absl::StatusOr<std::vector<std::vector<Tensor>>> Interpret(const Graph& graph,
                                                           absl::Span<const Value> inputs,
                                                           int64_t members) {
  try {
    return Interpreter(graph, inputs, members).Run();
  } catch (const absl::Status& error) {
    return error;
  }
}

}  // namespace tensorwise::ops
