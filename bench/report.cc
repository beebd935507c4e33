#include "tensorwise/bench/report.h"

#include <cmath>

#include "fmt/format.h"
#include "fmt/ranges.h"

namespace tensorwise::bench {
namespace {

constexpr int kNameWidth = 28;
constexpr int kTimeWidth = 16;
constexpr int kRatioWidth = 9;

// To three significant digits.
std::string FormatSeconds(double seconds) {
  double value = seconds * 1e9;
  std::string_view unit = "ns";
  for (std::string_view larger : {"us", "ms", "s"}) {
    if (value < 999.5) break;
    value /= 1000;
    unit = larger;
  }
  return fmt::format("{:.{}f} {}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0, unit);
}

std::string FormatRatio(double ratio) { return fmt::format("{:>{}.2f}x", ratio, kRatioWidth - 1); }

double Ratio(const Row& row, size_t engine) {
  return row.timings[engine].seconds / row.timings.front().seconds;
}

}  // namespace

std::string FormatHeading(const Row& first) {
  std::string line = fmt::format("{:<{}}", "case", kNameWidth);
  for (size_t i = 0; i < first.timings.size(); ++i) {
    line += fmt::format("{:>{}}", first.timings[i].engine, kTimeWidth + (i > 0 ? kRatioWidth : 0));
  }
  return line + "\n";
}

std::string FormatRow(const Row& row) {
  std::string line = fmt::format("{:<{}}", row.name, kNameWidth);
  std::string notes;
  for (size_t i = 0; i < row.timings.size(); ++i) {
    const Timing& timing = row.timings[i];
    if (!timing.skipped.empty()) {
      line += fmt::format("{:>{}}", "-", kTimeWidth + kRatioWidth);
      notes += fmt::format("  ({}: {})", timing.engine, timing.skipped);
      continue;
    }
    const std::string spread = fmt::format("±{:.0f}%", 100 * timing.spread);
    line += fmt::format("{:>{}} {:>4}", FormatSeconds(timing.seconds), kTimeWidth - 5, spread);
    if (i > 0) line += FormatRatio(Ratio(row, i));
    if (timing.page_faults >= 1) {
      notes += fmt::format("  ({}: {:.0f} page faults a call)", timing.engine, timing.page_faults);
    }
  }
  return line + notes + "\n";
}

std::string FormatGeometricMeans(const std::vector<Row>& rows) {
  if (rows.front().timings.size() == 1) return "";
  std::string line = fmt::format("{:<{}}", "geometric mean", kNameWidth + kTimeWidth);
  for (size_t i = 1; i < rows.front().timings.size(); ++i) {
    double logs = 0;
    double count = 0;
    for (const Row& row : rows) {
      if (!row.timings[i].skipped.empty()) continue;
      logs += std::log(Ratio(row, i));
      ++count;
    }
    line += fmt::format("{:>{}}", count > 0 ? FormatRatio(std::exp(logs / count)) : "-",
                        kTimeWidth + kRatioWidth);
  }
  return line + "\n";
}

std::string FormatJson(const std::vector<Row>& rows) {
  std::vector<std::string> records;
  for (const Row& row : rows) {
    for (const Timing& timing : row.timings) {
      if (!timing.skipped.empty()) continue;
      records.push_back(
          fmt::format(R"(  {{"suite": "{}", "case": "{}", "engine": "{}", "seconds": {:.6g}}})",
                      row.suite, row.name, timing.engine, timing.seconds));
    }
  }
  return fmt::format("[\n{}\n]\n", fmt::join(records, ",\n"));
}

}  // namespace tensorwise::bench
