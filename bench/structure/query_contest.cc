#include "tensorwise/bench/structure/query_contest.h"

#include <array>
#include <cstdlib>
#include <memory>
#include <stdexcept>

#include "fmt/format.h"
#include "tbb/combinable.h"
#include "tensorwise/bench/forms.h"
#include "tensorwise/bench/must.h"
#include "tensorwise/bench/structure/events.h"

namespace tensorwise::bench {
namespace {

constexpr int64_t kMostMoves = 2 * kEvents / 1'000;

using Histograms = std::array<int64_t, size_t{kMostHistograms} * kCounts>;

// Each thread fills histograms of its own, which are then added up.
struct Tally {
  tbb::combinable<Histograms> by_thread{[] { return Histograms{}; }};
  Histograms total;

  void Collect() {
    total = {};
    by_thread.combine_each([this](Histograms& counts) {
      for (size_t i = 0; i < total.size(); ++i) total[i] += counts[i];
      counts = {};
    });
  }
};

void CheckHistograms(const Histograms& actual, const std::vector<int64_t>& expected) {
  for (size_t first = 0; first < actual.size(); first += kCounts) {
    // The entries that have to cross each edge in turn.
    int64_t surplus = 0;
    int64_t moves = 0;
    for (size_t i = first; i < first + kCounts; ++i) {
      surplus += actual[i] - (i < expected.size() ? expected[i] : 0);
      moves += std::abs(surplus);
    }
    if (moves <= kMostMoves) continue;
    throw std::runtime_error(fmt::format(
        "histogram {}: hand_fused's is {} moves to the next bin from tensorwise's; {} are allowed",
        first / kCounts, moves, kMostMoves));
  }
}

}  // namespace

QueryContest::QueryContest(const Query& query, const Settings& settings)
    : number_(query.number),
      target_(settings.target),
      events_(MakeEvents(settings.events)),
      on_device_(OnDevice(events_, DeviceOf(settings))),
      function_(Must(Compile(query.source, {.cpu_target = target_, .disk_cache = false}))),
      arguments_(ArgumentsFor(function_, on_device_)) {
  for (const Value& histogram : Must(function_.Run(arguments_))) {
    const Tensor on_cpu = Must(histogram.values().To(Device()));
    const absl::Span<const int64_t> counts = on_cpu.elements<int64_t>();
    if (counts.size() != kCounts) {
      throw std::runtime_error(fmt::format("tensorwise's result is not {} int64 counts", kCounts));
    }
    expected_.insert(expected_.end(), counts.begin(), counts.end());
  }
}

// The constructor made `expected_` by this very call.
Engine QueryContest::Tensorwise() const {
  return {"tensorwise", {[this] { Must(function_.Run(arguments_).status()); }}};
}

Engine QueryContest::HandFused() const {
  const EventBatch batch = BatchOf(events_);
  const auto tally = std::make_shared<Tally>();
  Engine engine = {"hand_fused"};
  for (const Baselines* build : BaselinesFor(target_)) {
    const QueryKernel kernel = build->queries.by_number[number_ - 1];
    const auto body = [=](int64_t begin, int64_t end) {
      kernel(batch, begin, end, tally->by_thread.local().data());
    };
    for (bool balanced : {true, false}) {
      engine.forms.emplace_back(
          [tally, fill = InParallel(kEvents, Grain(kEvents, kEvents), balanced, body)] {
            fill();
            tally->Collect();
          });
      engine.forms.back()();
      CheckHistograms(tally->total, expected_);
    }
  }
  return engine;
}

NamedValues QueryContest::data() const {
  NamedValues data = events_;
  data.push_back({"expected", Tensor::Of(expected_)});
  return data;
}

}  // namespace tensorwise::bench
