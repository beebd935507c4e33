#include "tensorwise/jit/plan/tiling.h"
#include "tensorwise/nested/rounding.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace tensorwise::jit {
namespace {

class Tiler {
 public:
  Tiler(const IdVector<Array>& arrays, bool keeps_panels, Launch& launch)
      : arrays_(arrays), keeps_panels_(keeps_panels), launch_(launch) {}

  void Run() {
    for (Stage& stage : launch_.stages) {
      if (!stage.IsSweep()) continue;
      Loop& sweep = stage.body.loops[0];
      Visit(sweep);
      if (!HasTiles(sweep)) continue;
      launch_.has_tiles = true;
      // A turn of a loop round whole products, as over attention's heads, is work for a thread.
      if (sweep.chunked) stage.chunk_length = sweep.tiling == Tiling::kNone ? 1 : kMostTileRows;
      stage.columns = ShareOutColumns(sweep);
    }
  }

 private:
  void Visit(Loop& loop) {
    if (loop.tiling == Tiling::kColumns) {
      if (!FindRows(loop)) loop.tiling = Tiling::kNone;
      return;
    }
    nest_.push_back(&loop);
    for (Loop& inner : loop.body.loops) Visit(inner);
    nest_.pop_back();
    if (loop.tiling == Tiling::kRows) KeepForEachRow(loop.body);
  }

  bool FindRows(Loop& columns) {
    const std::vector<Loop>& inner = columns.body.loops;
    if (inner.size() != 1 || !inner[0].body.loops.empty() || inner[0].body.actions.size() != 1) {
      return false;
    }
    const ProductNest product = NestOf(launch_, columns);
    const Term& b = launch_.terms[product.b];
    auto is_marked = [](const Loop* loop) { return loop->tiling == Tiling::kRows; };
    auto rows = std::ranges::find_if(nest_, is_marked);
    if (rows == nest_.end()) {
      rows = std::ranges::find_if(nest_,
                                  [&](const Loop* loop) { return !b.free.Has(loop->variable); });
    }
    if (nest_.empty()) {
      // The members are the rows.
      auto is_fixed = [&](const Loop& loop) {
        return launch_.terms.ExtentOf(loop.variable).IsFixed();
      };
      if (b.per_member || !launch_.per_member || !is_fixed(columns) || !is_fixed(product.depth))
        return false;
    } else {
      if (rows == nest_.end() || b.free.Has((*rows)->variable)) return false;
      // An earlier product may have taken a loop further in.
      if (!is_marked(*rows) && std::ranges::any_of((*rows)->body.loops, [&](const Loop& other) {
            return &other != &columns && HoldsRows(other);
          })) {
        return false;
      }
      (*rows)->tiling = Tiling::kRows;
    }
    if (keeps_panels_ && IsConstant(product.b, {columns.variable, product.depth.variable}))
      AddPanels(columns);
    return true;
  }

  // Few rows leave threads idle, unless they can each take some columns. They can if the first
  // product is followed only by stores along its columns, and only tables come before it.
  int64_t ShareOutColumns(Loop& sweep) const {
    absl::Span<Loop> loops = {&sweep, 1};
    if (sweep.tiling != Tiling::kColumns) {
      if (sweep.tiling != Tiling::kRows || !sweep.body.actions.empty()) return 0;
      loops = absl::MakeSpan(sweep.body.loops);
    }
    bool can = true;
    for (; !HasTiles(loops[0]); loops.remove_prefix(1)) {
      ForEachBody(loops[0].body, [&](const Body& body, absl::Span<const Loop* const>) {
        for (const Action& action : body.actions) {
          can &= !action.buffer || launch_.buffers[action.buffer].storage == Storage::kLoop;
        }
      });
    }
    const VariableId column = loops[0].variable;
    absl::flat_hash_map<BufferId, Address> written;
    for (const Loop& loop : loops) {
      can &=
          loop.variable == column && (loop.tiling == Tiling::kColumns || loop.body.loops.empty());
      ForEachBody(loop.body, [&](const Body& body, absl::Span<const Loop* const>) {
        launch_.terms.Walk(body.Operands(), [&](TermId id) {
          const Term& term = launch_.terms[id];
          const auto found = written.find(term.buffer);
          return can &= found == written.end() ||
                        (term.kind == TermKind::kLoad && term.address == found->second);
        });
      });
      for (const Action& action : loop.body.actions) {
        can &= action.kind == ActionKind::kStore;
        written.emplace(action.buffer, action.address);
      }
    }
    const Size& extent = launch_.terms.ExtentOf(column);
    if (!can || !extent.IsFixed() || extent.factor < 2 * kWidestPanel) return 0;
    for (Loop& loop : loops) loop.shared_out = true;
    return extent.factor;
  }

  static bool HoldsRows(const Loop& loop) {
    return loop.tiling == Tiling::kRows || std::ranges::any_of(loop.body.loops, HoldsRows);
  }

  // Whether a matrix over these variables is the same in every call, and cannot fail.
  bool IsConstant(TermId matrix, const Variables& variables) const {
    const Terms& terms = launch_.terms;
    bool constant = terms[matrix].free == VariableSet(variables) && !terms[matrix].per_member;
    for (VariableId variable : variables) constant &= terms.ExtentOf(variable).IsFixed();
    terms.Walk({matrix}, [&](TermId id) {
      const Term& term = terms[id];
      if (!term.buffer)
        return constant &= term.kind != TermKind::kCheck && term.kind != TermKind::kReduced &&
                           term.kind != TermKind::kMemberCount;
      const Buffer& buffer = launch_.buffers[term.buffer];
      return constant &= buffer.storage == Storage::kArray && arrays_[buffer.array].constant;
    });
    return constant;
  }

  void AddPanels(Loop& columns) {
    const ProductNest product = NestOf(launch_, columns);
    const int64_t width = launch_.terms.ExtentOf(columns.variable).factor;
    Size size = Size{RoundUp(width, kWidestPanel)} * launch_.terms.ExtentOf(product.depth.variable);
    // Bits may lie four to a byte, and are then read a little past their end.
    if (product.op == Op::kDotBits) size.factor = 2 * size.factor + kWidestPanel;
    columns.panels = launch_.buffers.Add(
        {.storage = Storage::kConstant, .dtype = launch_.terms[product.b].dtype, .size = size});
  }

  // What one run of loops leaves for later ones must last until the other rows have had their turn.
  void KeepForEachRow(Body& body) {
    for (Loop& loop : body.loops) {
      for (Action& action : loop.body.actions) {
        if (action.kind != ActionKind::kReduce || loop.tiling == Tiling::kColumns) continue;
        action.buffer = launch_.buffers.Add({Storage::kLoop, launch_.terms[action.result].dtype});
        launch_.buffers[action.buffer].for_each_row = true;
      }
      if (loop.tiling == Tiling::kNone && HasTiles(loop)) KeepForEachRow(loop.body);
    }
    absl::flat_hash_set<BufferId> earlier;
    auto read = [&](const Body& reader) {
      launch_.terms.Walk(reader.Operands(), [&](TermId id) {
        const BufferId buffer = launch_.terms[id].buffer;
        if (earlier.contains(buffer)) launch_.buffers[buffer].for_each_row = true;
        return true;
      });
    };
    for (const absl::Span<const Loop> run : RunsOf(body)) {
      std::vector<BufferId> written;
      for (const Loop& loop : run) {
        ForEachBody(loop.body, [&](const Body& inner, absl::Span<const Loop* const>) {
          read(inner);
          for (const Action& action : inner.actions) {
            if (action.buffer && launch_.buffers[action.buffer].storage == Storage::kLoop)
              written.push_back(action.buffer);
          }
        });
      }
      earlier.insert(written.begin(), written.end());
    }
    read(body);
  }

  const IdVector<Array>& arrays_;
  const bool keeps_panels_;
  Launch& launch_;
  std::vector<Loop*> nest_;
};

}  // namespace

ProductNest NestOf(const Launch& launch, const Loop& columns) {
  const Loop& depth = columns.body.loops[0];
  const Term& terms = launch.terms[depth.body.actions[0].value];
  return {depth, terms.op, terms.operands[0], terms.operands[1], columns.body.actions[0]};
}

bool HasTiles(const Loop& loop) {
  return loop.tiling == Tiling::kColumns || std::ranges::any_of(loop.body.loops, HasTiles);
}

std::vector<absl::Span<const Loop>> RunsOf(const Body& body) {
  std::vector<absl::Span<const Loop>> runs;
  for (const Loop& loop : body.loops) {
    if (runs.empty() || HasTiles(loop) || HasTiles(runs.back()[0])) {
      runs.emplace_back(&loop, 1);
    } else {
      runs.back() = {runs.back().data(), runs.back().size() + 1};
    }
  }
  return runs;
}

void ChooseTiles(const IdVector<Array>& arrays, bool keeps_panels, Launch& launch) {
  Tiler(arrays, keeps_panels, launch).Run();
}

}  // namespace tensorwise::jit
