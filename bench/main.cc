// tensorwise-bench: times tensorwise against hand-written loops. Exits with 1 if a case failed or
// its engines disagreed, and with 2 for bad usage.

#include <algorithm>
#include <cstdio>
#include <exception>
#include <string_view>
#include <utility>
#include <vector>

#include "fmt/format.h"
#include "tbb/global_control.h"
#include "tbb/task_arena.h"
#include "tensorwise/bench/compile_time.h"
#include "tensorwise/bench/must.h"
#include "tensorwise/bench/report.h"
#include "tensorwise/bench/serve.h"
#include "tensorwise/bench/settings.h"
#include "tensorwise/bench/suite.h"

namespace tensorwise::bench {
namespace {

constexpr std::pair<std::string_view, Suite (*)(const Settings&)> kSuites[] = {
    {"core", CoreSuite},
    {"structure", StructureSuite},
    {"scaling", ScalingSuite},
};

struct SelectedTable {
  std::string_view suite;
  Table table;
};

int Fail(int status, std::string_view message) {
  fmt::print(stderr, "tensorwise-bench: {}\n", message);
  return status;
}

std::vector<SelectedTable> Select(const Settings& settings) {
  std::vector<SelectedTable> selected;
  for (const auto& [suite, make] : kSuites) {
    if (!settings.suite.empty() && settings.suite != suite) continue;
    for (Table& table : make(settings)) {
      std::erase_if(table.cases, [&](const Case& candidate) {
        return candidate.name.find(settings.filter) == std::string::npos;
      });
      if (!table.cases.empty()) selected.push_back({suite, std::move(table)});
    }
  }
  return selected;
}

int Measure(const std::vector<SelectedTable>& tables, const Settings& settings) {
  const auto show = [&](std::string_view text) {
    if (settings.json) return;
    fmt::print("{}", text);
    std::fflush(stdout);
  };
  show(settings.cuda
           ? fmt::format("Device: {}. ", Must(CudaDevice()).model())
           : fmt::format("Threads: {}. Target: {}. ", tbb::this_task_arena::max_concurrency(),
                         TargetName(settings.target)));
  show("Times are medians, ± half the interquartile range.\n");
  show("A ratio is that column's time over the first column's: above 1x, the first is faster.\n");

  int status = 0;
  std::vector<Row> all_rows;
  for (const auto& [suite, table] : tables) {
    show(fmt::format("\n{}: {}\n", suite, table.title));
    if (!table.note.empty()) fmt::print(settings.json ? stderr : stdout, "{}\n", table.note);
    std::vector<Row> rows;
    for (const Case& next : table.cases) {
      try {
        rows.push_back({suite, next.name, next.measure()});
        if (rows.size() == 1) show(FormatHeading(rows.front()));
        show(FormatRow(rows.back()));
      } catch (const std::exception& error) {
        status = Fail(1, fmt::format("{}: {}", next.name, error.what()));
      }
    }
    // A mean that left out a failed case would flatter.
    if (rows.size() > 1 && rows.size() == table.cases.size()) show(FormatGeometricMeans(rows));
    all_rows.insert(all_rows.end(), rows.begin(), rows.end());
  }
  if (settings.json) fmt::print("{}", FormatJson(all_rows));
  return status;
}

int RunSuites(const Settings& settings) {
  const std::vector<SelectedTable> tables = Select(settings);
  if (tables.empty()) return Fail(2, "no case matches --suite and --filter; --list shows them all");
  if (!settings.list) return Measure(tables, settings);
  for (const SelectedTable& selected : tables) {
    for (const Case& listed : selected.table.cases) fmt::print("{}\n", listed.name);
  }
  return 0;
}

int Run(const Settings& settings) {
  if (settings.help) {
    fmt::print("{}", kUsage);
    return 0;
  }
  if (settings.cuda && settings.suite == "scaling") return Fail(2, "a GPU has no scaling suite");
  if (settings.cuda) Must(CudaDevice());
#ifndef TENSORWISE_BENCH_CUDA
  if (settings.cuda) return Fail(1, "the GPU's baselines were not built; they need nvcc 13");
#endif
  if (!settings.first_call.empty()) {
    PrintFirstCall(settings);
    return 0;
  }

  // Every engine runs in this one arena. The scaling suite needs two threads whatever its size.
  const int threads = settings.threads > 0 ? settings.threads : NumThreads();
  const tbb::global_control most(tbb::global_control::max_allowed_parallelism,
                                 std::max(threads, 2));
  return tbb::task_arena(threads).execute([&] {
    if (settings.serve.empty()) return RunSuites(settings);
    Serve(settings);
    return 0;
  });
}

}  // namespace
}  // namespace tensorwise::bench

int main(int argc, char** argv) {
  namespace bench = tensorwise::bench;
  const auto settings = bench::ParseSettings(absl::MakeConstSpan(argv + 1, argv + argc));
  if (!settings.ok()) {
    const std::string message(settings.status().message());
    return bench::Fail(2, fmt::format("{}\n\n{}", message, bench::kUsage));
  }
  try {
    return bench::Run(*settings);
  } catch (const std::exception& error) {
    return bench::Fail(1, error.what());
  }
}
