// Routines: the steps in which an element of the result depends on where others lie, so that no
// loop nest over the result's elements can compute them. Each device has its own code for them.
//
// A routine works on each *segment* of a packed array by itself.
#pragma once

#include <cstdint>
#include <string_view>

namespace tensorwise::ops {

enum class Routine : uint8_t {
  kScan,        // Running totals with an `op`, down the rows of the segment.
  kLinearScan,  // Of (a, b): `h[0] = b[0]` and `h[t] = a[t] * h[t - 1] + b[t]`, down the rows.
  kSort,        // Ascending, with NaN last.
  kArgsort,   // The int64 places in the segment that would sort it. Equal values keep their order.
  kTop,       // The start of the reverse of kSort, as long as the result's segment.
  kCompress,  // Of (values, bools): the values where the bool holds.
  kTake,      // Of (values, int64s): result segment k is a copy of the rows from the start of the
              // segment that int64 k names.
  kScatter,   // Of (rows, int64 slots): the graph's node of that name.
};

constexpr std::string_view RoutineName(Routine routine) {
  constexpr std::string_view kNames[] = {"scan", "linear_scan", "sort", "argsort",
                                         "top",  "compress",    "take", "scatter"};
  return kNames[static_cast<int>(routine)];
}

}  // namespace tensorwise::ops
