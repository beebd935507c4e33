// The time from a program's text to its first result.
//
// Each sample of CompileTimes is a fresh process, `tensorwise-bench --first-call NAME`, so it
// includes starting LLVM and can use nothing in memory. The engine `tensorwise` has an empty cache
// folder, and `disk_cache` the folder that such a process left.
#pragma once

#include <vector>

#include "tensorwise/bench/settings.h"
#include "tensorwise/bench/suite.h"
#include "tensorwise/bench/workload.h"

namespace tensorwise::bench {

// A case "compile/NAME" for each program.
Table CompileTimes(const std::vector<const Program*>& programs, const Settings& settings);

// A case "compile_growth/NAME" for each of a few kinds of program, at one size and at ten times it.
// These are in CPU time, in this process, once LLVM has started.
Table CompileGrowth(CpuTarget target);

// Compiles the program `settings.first_call` and calls it on a few members. Prints the seconds that
// took, and how many kernels were compiled and loaded.
void PrintFirstCall(const Settings& settings);

}  // namespace tensorwise::bench
