// The recurrences that scans follow.
//
// A rule takes a `State` down a column: `First` on its first row and `Next` on each later one. So
// that threads can share a long column, a `Summary` absorbs a chunk without knowing the state
// before it. `After` then gives the state after the chunk, or nothing if that might stray from
// what `Next` would reach. `b` is the second operand of a linear scan, and otherwise repeats `a`.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <type_traits>

namespace tensorwise::jit::cpu::routines {

template <typename T, bool kGreatest>
struct ExtremeRule {
  using Element = T;
  using State = T;
  static T First(T a, T /*b*/) { return a; }
  static T Next(T h, T a, T /*b*/) {
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(a)) [[unlikely]] {
        return a;
      }
    }
    return kGreatest ? std::max(h, a) : std::min(h, a);
  }

  struct Summary {
    using Limits = std::numeric_limits<T>;
    static constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    static constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    T extreme = kGreatest ? kLowest : kHighest;

    void Absorb(T a, T b) { extreme = Next(extreme, a, b); }
    std::optional<T> After(T h) const { return Next(h, extreme, extreme); }
  };
};

// Integers are unsigned here and below, so that they wrap.
template <typename T>
struct SumRule {
  using Element = T;
  using State = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  static State First(T a, T /*b*/) { return a; }
  static State Next(State h, T a, T /*b*/) { return h + a; }

  struct Summary {
    State total = -State{0};

    void Absorb(T a, T /*b*/) { total += a; }
    std::optional<State> After(State h) const {
      // The chunk's own total may have overflowed.
      if (std::is_same_v<T, double> && !std::isfinite(total)) return std::nullopt;
      return h + total;
    }
  };
};

template <typename T>
struct ProductRule {
  using Element = T;
  using State = T;
  static T First(T a, T /*b*/) { return a; }
  static T Next(T h, T a, T /*b*/) { return h * a; }

  struct Exact {
    T product = 1;

    void Absorb(T a, T /*b*/) { product *= a; }
    std::optional<T> After(T h) const { return h * product; }
  };

  struct Rounded {
    double product = 1;
    // The range of the running product's magnitude.
    double least = 1;
    double most = 1;
    // No factor is 0, infinite or NaN.
    bool ordinary = true;

    void Absorb(T a, T /*b*/) {
      product *= a;
      least = std::min(least, std::abs(product));
      most = std::max(most, std::abs(product));
      ordinary &= a != 0 && std::isfinite(a);
    }
    std::optional<T> After(T h) const {
      if (std::isnan(h)) return h;
      if (!ordinary) return std::nullopt;
      if (h == 0 || std::isinf(h)) return std::signbit(product) ? -h : h;
      using Limits = std::numeric_limits<T>;
      const bool in_range = std::isnormal(least) && std::abs(h) * least > 2 * Limits::min() &&
                            std::abs(h) * most < Limits::max() / 2;
      return in_range ? std::optional<T>(h * product) : std::nullopt;
    }
  };

  using Summary = std::conditional_t<std::is_floating_point_v<T>, Rounded, Exact>;
};

template <typename T>
struct LinearRule {
  using Element = T;
  using State = T;
  static T First(T /*a*/, T b) { return b; }
  static T Next(T h, T a, T b) { return a * h + b; }

  // A chunk takes `h` to `gain * h + bias`.
  struct Exact {
    T gain = 1;
    T bias = 0;

    void Absorb(T a, T b) {
      gain *= a;
      bias = a * bias + b;
    }
    std::optional<T> After(T h) const { return gain * h + bias; }
  };

  struct Rounded {
    // Beyond this, the two terms may be large and cancel.
    static constexpr double kMostGrowth = 1024;
    static constexpr double kLeastGain = std::numeric_limits<double>::min();
    double gain = 1;
    double bias = 0;
    // The greatest gain of any run of rows that ends here, and of any at all.
    double growth = 1;
    double most_growth = 1;
    double most_bias = 0;

    void Absorb(T a, T b) {
      gain *= a;
      // A fading gain would otherwise stay subnormal, which is slow.
      if (std::abs(gain) < kLeastGain) gain = 0;
      bias = a * bias + b;
      growth = std::max(1.0, growth * std::abs(a));
      most_growth = std::max(most_growth, growth);
      most_bias = std::max(most_bias, std::abs(bias));
    }
    std::optional<T> After(T h) const {
      if (std::isnan(h)) return h;
      // A gain that was flushed to 0 must not have mattered.
      const double lost = gain == 0 ? std::abs(h) * kMostGrowth * kLeastGain : 0;
      const bool tame = most_growth <= kMostGrowth && lost <= std::abs(bias) * 0x1p-53 &&
                        most_growth * std::abs(h) + most_bias < std::numeric_limits<T>::max() / 2;
      return tame ? std::optional<T>(gain * h + bias) : std::nullopt;
    }
  };

  using Summary = std::conditional_t<std::is_floating_point_v<T>, Rounded, Exact>;
};

}  // namespace tensorwise::jit::cpu::routines
