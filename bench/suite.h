// Suites of cases. A new suite is a file that defines a function like those below, and a row in
// main.cc.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tensorwise/bench/settings.h"
#include "tensorwise/bench/timing.h"
#include "tensorwise/bench/workload.h"

namespace tensorwise::bench {

struct Case {
  std::string name;
  // Makes the data, checks the engines and times them. Ratios are to the first engine.
  std::function<std::vector<Timing>()> measure;
};

// Cases with the same engines.
struct Table {
  std::string title;
  std::vector<Case> cases;
  // Anything that a reader of the figures must know about the data.
  std::string note;
};

using Suite = std::vector<Table>;

// Common programs on common distributions of lengths.
Suite CoreSuite(const Settings& settings);
// Selections, combinations, histograms, scans and sorts.
Suite StructureSuite(const Settings& settings);
// How the time changes with the size, the threads and the caches, and what a call itself costs.
Suite ScalingSuite(const Settings& settings);

// The programs and shapes of the core suite, which peers run too.
struct CoreCase {
  const Program& program;
  BatchShape shape;
};
std::vector<CoreCase> CoreCases();

}  // namespace tensorwise::bench
