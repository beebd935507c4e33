// The engines that can run one ADL query.
#pragma once

#include <cstdint>
#include <vector>

#include "tensorwise/bench/named_values.h"
#include "tensorwise/bench/settings.h"
#include "tensorwise/bench/structure/queries.h"
#include "tensorwise/bench/timing.h"
#include "tensorwise/tensorwise.h"

namespace tensorwise::bench {

// As Contest. In float32, a value can round to either side of a bin's edge, so histograms agree if
// one becomes the other by moving at most 2 entries in every 1,000 events to the next bin.
class QueryContest {
 public:
  QueryContest(const Query& query, const Settings& settings);
  QueryContest(const QueryContest&) = delete;

  // Function::Run.
  Engine Tensorwise() const;
  Engine HandFused() const;

  // Every column of the events, and as `expected`, tensorwise's histograms one after another.
  NamedValues data() const;

 private:
  int number_;
  CpuTarget target_;
  NamedValues events_;
  NamedValues on_device_;
  Function function_;
  std::vector<Argument> arguments_;
  std::vector<int64_t> expected_;
};

}  // namespace tensorwise::bench
