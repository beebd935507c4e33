// Rounding counts and sizes up. Not installed.
#pragma once

#include <cstdint>

namespace tensorwise {

inline constexpr int64_t kCacheLine = 64;

// How many pieces of at most `piece` it takes to hold `count`.
constexpr int64_t PiecesIn(int64_t count, int64_t piece) { return (count + piece - 1) / piece; }

constexpr int64_t RoundUp(int64_t value, int64_t unit) { return PiecesIn(value, unit) * unit; }

}  // namespace tensorwise
