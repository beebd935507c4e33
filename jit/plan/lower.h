// Turns the graph's nodes into terms: chooses the loop variables, and the order of each reduction.
//
// Each group of axes becomes a loop, or if it is small and fixed is written out. An index is handed
// down through a gather's source to the loads at the bottom, so `exp(x)[k]` computes one element.
// Only a reduction, or a costly value that is read in no order, goes into a table first. Nothing is
// placed in a loop nest yet.
#pragma once

#include <vector>

#include "tensorwise/jit/plan/extents.h"
#include "tensorwise/jit/plan/grouping.h"
#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::jit {

// An action, to be done for all values of `variables`, outermost first.
struct Job {
  Variables variables;
  Action action;
};

// A node whose elements a launch writes to `array`, or that `combines` the members into it: those
// for which `mask` holds, if there is one.
struct Root {
  ops::NodeId node;
  ArrayId array;
  bool combines = false;
  ops::NodeId mask;
};

// Thrown on finding a value that is read at too many places, unless the cuts already allow for
// that.
struct Crowded {};

// Adds terms and buffers to `launch`. A job comes after those whose buffers it reads.
std::vector<Job> Lower(const ops::Graph& graph, const Extents& extents, const StoredNodes& stored,
                       Tuning tuning, absl::Span<const Root> roots, Launch& launch);

}  // namespace tensorwise::jit
