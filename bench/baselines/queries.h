// Collision events and histograms, as the hand-written ADL queries see them.
#pragma once

#include <cstdint>

namespace tensorwise::bench {

// Of one kind, in an event. It lets the queries keep their four-vectors on the stack.
inline constexpr int kMostParticles = 128;

// One kind of particle. Only jets have `btag`, and only the others have `charge`.
struct Particles {
  const int64_t* offsets;
  const float* pt;
  const float* eta;
  const float* phi;
  const float* mass;
  const float* btag;
  const int32_t* charge;
};

struct EventBatch {
  const float* met_pt;
  const float* met_phi;
  Particles jets;
  Particles muons;
  Particles electrons;
};

inline constexpr int kBins = 100;
// With underflow first and overflow last.
inline constexpr int kCounts = kBins + 2;
inline constexpr int kMostHistograms = 2;
inline constexpr int kQueryCount = 8;

// Adds the events in [begin, end) to the query's histograms, which lie one after another.
using QueryKernel = void (*)(const EventBatch& events, int64_t begin, int64_t end, int64_t* counts);

struct QueryKernels {
  QueryKernel by_number[kQueryCount];
};

}  // namespace tensorwise::bench
