// Lets another process race against tensorwise on the same data, as bench/peers.py does.
//
// Standard output gets a case's arguments by name and our result as `expected`. An array is a line
// "NAME DTYPE EXTENT..." and then its bytes; a ragged one is its values, and then its offsets as
// NAME.offsets. A core case has flat values, and one array `offsets`. An empty line follows the
// last. From then on, each line of standard input is answered by a line with the seconds of one
// sample.
#pragma once

#include "tensorwise/bench/settings.h"

namespace tensorwise::bench {

// Serves the case `settings.serve`, of the core or the structure suite, until standard input ends.
void Serve(const Settings& settings);

}  // namespace tensorwise::bench
