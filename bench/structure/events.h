// The collision events that the ADL queries run on.
#pragma once

#include <cstdint>
#include <string>

#include "tensorwise/bench/baselines/queries.h"
#include "tensorwise/bench/named_values.h"

namespace tensorwise::bench {

inline constexpr int64_t kEvents = 1'000'000;

// A column for each of MET_pt, Jet_pt, Muon_charge and so on, in float32 but for the int32 charges.
// The events are those of `file`, a JSON record a line, repeated or cut to kEvents. With no file, a
// thousand are generated and repeated likewise.
NamedValues MakeEvents(const std::string& file);

// A sentence that says which events those are.
std::string DescribeEvents(const std::string& file);

// It refers to `events`.
EventBatch BatchOf(const NamedValues& events);

}  // namespace tensorwise::bench
