// Sorts one array of int32 or int64 keys, on every core if it is long.
#pragma once

#include <cstdint>

#include "tensorwise/jit/cpu/routines/work.h"

namespace tensorwise::jit::cpu::routines {

// The cost of sorting, for each key.
inline constexpr double kSortCycles = 10;

// Leaves the `wanted` least keys first, ascending, and anything in the rest of the array. Gives
// false if memory was refused.
template <typename Key>
bool SortKeys(Key* keys, int64_t count, int64_t wanted, Allocator& allocator);

}  // namespace tensorwise::jit::cpu::routines
