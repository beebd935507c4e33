#include "tensorwise/jit/plan/analyse.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace tensorwise::jit {
namespace {

// What it takes to start a member, in the units of Term::cost: about one vector's worth of a few
// instructions (mse/tiny against mse/medium).
constexpr double kMemberCost = 24;

// It takes its lanes one at a time.
constexpr double kScatterCost = 24;

// A tile loads far less than the plan's loops would, and adds as it multiplies.
constexpr double kShareInTiles = 0.125;

using Nest = absl::Span<const Loop* const>;

void AddTo(Polynomial& polynomial, const Size& size, double amount) {
  auto entry = std::ranges::find(polynomial, size.domain, &Polynomial::value_type::first);
  if (entry == polynomial.end()) entry = polynomial.emplace(entry, size.domain, 0);
  entry->second += amount * static_cast<double>(size.factor);
}

// Calls `visit` with the buffer, which a position lacks, and the address of each access of a stage.
void ForEachAddress(const Launch& launch, const Stage& stage,
                    absl::FunctionRef<void(BufferId, const Address&, TermId)> visit) {
  ForEachBody(stage.body, [&](const Body& body, Nest) {
    for (const Action& action : body.actions) {
      if (action.kind != ActionKind::kReduce) visit(action.buffer, action.address, {});
    }
    launch.terms.Walk(body.Operands(), [&](TermId id) {
      const Term& term = launch.terms[id];
      if (term.buffer || !term.address.empty()) visit(term.buffer, term.address, id);
      return true;
    });
  });
}

void AddOnce(auto& list, const auto& item) {
  if (!std::ranges::count(list, item)) list.push_back(item);
}

void FindFlatness(const Launch& launch, Stage& stage) {
  const Loop& sweep = stage.sweep();
  bool flat = sweep.chunked;
  bool counts_rows = std::ranges::any_of(sweep.body.actions, &Action::finds);
  ForEachBody(sweep.body, [&](const Body&, Nest nest) {
    flat &= nest.empty() || launch.terms.ExtentOf(nest.back()->variable).IsFixed();
  });
  ForEachAddress(launch, stage, [&](BufferId id, const Address& address, TermId term) {
    bool swept = false;
    for (const auto& [index, stride] : address) {
      flat &= stride.IsFixed();
      swept |= index.variable == sweep.variable;
    }
    const bool gathers = term && launch.terms[term].kind == TermKind::kGather;
    if (!id || gathers) counts_rows |= swept;
    if (!id) return;
    if (const Buffer& buffer = launch.buffers[id]; !buffer.per_member) {
      flat &= gathers || buffer.scattered || (!swept && buffer.storage != Storage::kPartial);
    } else if (term && !gathers && launch.terms[term].free.empty()) {
      AddOnce(stage.member_values, term);
    } else {
      flat &= !gathers && IsInRow(launch, sweep, id, address);
    }
  });
  stage.flat = flat;
  stage.counts_rows = counts_rows;
  stage.blind = flat && !counts_rows && stage.member_values.empty() && stage.combined.empty();
}

void FindStreams(Launch& launch) {
  std::vector<std::pair<int64_t, BufferId>> arrays;
  Polynomial bytes;
  for (BufferId id : launch.buffers.ids()) {
    const Buffer& buffer = launch.buffers[id];
    if (buffer.storage != Storage::kArray || !buffer.per_member ||
        buffer.size.IsFixedAtMost(kLanes) || buffer.size.factor == 0) {
      continue;
    }
    arrays.emplace_back(buffer.size.factor * SizeOf(buffer.dtype), id);
    AddTo(bytes, buffer.size, SizeOf(buffer.dtype));
  }
  // Tiles are not kept waiting by their rows.
  if (std::ranges::none_of(launch.stages, &Stage::IsSweep) || arrays.empty() || launch.has_tiles)
    return;
  // A ragged extent is taken to be long.
  const Domain& widest = std::ranges::max_element(bytes, {}, [](const auto& part) {
                           return std::pair(part.first.size(), part.second);
                         })->first;
  std::erase_if(arrays, [&](const auto& array) {
    return launch.buffers[array.second].size.domain != widest;
  });
  // Of many, the widest.
  std::ranges::sort(arrays);
  if (arrays.size() > kMostStreams) arrays.erase(arrays.begin(), arrays.end() - kMostStreams);
  for (const auto& [size, id] : arrays) launch.streams.push_back({id, size / arrays[0].first});
  for (Stage& stage : launch.stages) {
    ForEachAddress(launch, stage, [&](BufferId id, const Address&, TermId) {
      for (size_t i = 0; i < arrays.size(); ++i) {
        if (arrays[i].second == id) stage.streams.set(i);
      }
    });
  }
  launch.revisits = std::ranges::count_if(
                        launch.stages, [](const Stage& stage) { return stage.streams.any(); }) > 1;
}

void Estimate(const Launch& launch, Stage& stage) {
  const Terms& terms = launch.terms;
  AddTo(stage.cost, Size(), stage.blind ? 0 : kMemberCost);
  ForEachBody(stage.body, [&](const Body& body, Nest nest) {
    // A term is computed once for each turn of the loops down to the last that it depends on.
    auto count = [&](const VariableSet* free, double cost, bool is_float) {
      Size turns;
      Size last;
      bool vector = nest.empty();
      double share = 1;
      for (const Loop* loop : nest) {
        turns = turns * terms.ExtentOf(loop->variable);
        vector |= loop->lanes > 1;
        if (loop->tiling == Tiling::kColumns) share = kShareInTiles;
        if (!free || free->Has(loop->variable)) last = turns;
      }
      AddTo(stage.cost, last, share * (vector ? cost : cost * kLanes));
      if (is_float) AddTo(stage.flops, last, cost);
    };
    for (const Action& action : body.actions) {
      count(nullptr, action.slot ? kScatterCost : 1,
            action.kind != ActionKind::kStore && IsFloat(terms[action.value].dtype));
    }
    terms.Walk(body.Operands(), [&](TermId id) {
      const Term& term = terms[id];
      if (term.kind == TermKind::kLoad) count(&term.free, 1, false);
      if (term.kind == TermKind::kGather) count(&term.free, kGatherCost, false);
      if (term.kind == TermKind::kMap) count(&term.free, ops::OpCost(term.op), IsFloat(term.dtype));
      return true;
    });
  });
  absl::flat_hash_set<BufferId> touched;
  ForEachAddress(launch, stage, [&](BufferId id, const Address&, TermId) {
    if (!id || !touched.insert(id).second) return;
    const Buffer& buffer = launch.buffers[id];
    if (buffer.storage == Storage::kArray && buffer.per_member) {
      AddTo(stage.bytes, buffer.size, SizeOf(buffer.dtype));
    }
  });
}

void ListDomains(Launch& launch) {
  auto add = [&](const Domain& domain) {
    if (!domain.empty()) AddOnce(launch.domains, domain);
  };
  for (const Buffer& buffer : launch.buffers) add(buffer.size.domain);
  for (const Stage& stage : launch.stages) {
    for (const auto& [domain, amount] : stage.cost) add(domain);
    ForEachBody(stage.body, [&](const Body&, Nest nest) {
      if (!nest.empty()) add(launch.terms.ExtentOf(nest.back()->variable).domain);
    });
    ForEachAddress(launch, stage, [&](BufferId, const Address& address, TermId) {
      for (const auto& [index, stride] : address) add(stride.domain);
    });
  }
}

}  // namespace

void Analyse(Launch& launch) {
  for (Stage& stage : launch.stages) {
    if (stage.IsSweep()) FindFlatness(launch, stage);
    Estimate(launch, stage);
  }
  FindStreams(launch);
  ListDomains(launch);
}

}  // namespace tensorwise::jit
