// What a Function can tell about itself. The counts and figures are for programs to read; the texts
// are for people, and their form may change.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tensorwise/nested/dtype.h"

namespace tensorwise {

// What is known of a result before the call.
struct ResultType {
  DType dtype;
  bool nested = false;
  // Of one member, if it is nested. kRagged stands for an extent that only the call decides.
  std::vector<int64_t> shape;
  // Unless empty, an argument whose axis 0 has the lengths that this one's has. Empty only means
  // that none is known to.
  std::string lengths_of;
};

struct Explanation {
  std::vector<ResultType> results;
  // Whether `keep` may leave the results with fewer members than the arguments.
  bool drops_members = false;

  // Passes over the members, and over what they share. Their number never depends on the number of
  // members.
  int launches = 0;
  // Outermost loops over a member's values, in all launches.
  int sweeps = 0;
  // Arrays that hold an intermediate value.
  int temporaries = 0;

  // Each representation, from the first to the last.
  std::string graph;
  std::string plan;
  std::string loops;
  std::string code;

  std::string ToString() const;
};

struct StageProfile {
  // The source text that the stage computes.
  std::string source;
  // What kind of stage it is, such as "sweep: maximum" or "sort". It may be empty.
  std::string kind;
  // The stage's share of the call's time on the clock.
  double seconds = 0;
  // Read from arguments and written to results.
  double bytes = 0;
  // Floating-point operations, a maths function counting as the arithmetic that it takes.
  double flops = 0;
};

struct ProfileReport {
  double seconds = 0;
  std::vector<StageProfile> stages;

  // A table of time, share, GB/s, GFLOP/s and source.
  std::string ToString() const;
};

// Counts since the process began.
struct CompileCounts {
  // Programs turned into machine code.
  int64_t compiled = 0;
  // Programs whose machine code came from disk.
  int64_t loaded = 0;
};
CompileCounts GetCompileCounts();

}  // namespace tensorwise
