// The statements of which hostile programs are made.
#pragma once

#include <cstdint>
#include <string_view>

namespace tensorwise {

enum class Rounding : uint8_t {
  kMoves,    // Its elements are those of its operands, or small whole numbers.
  kExact,    // It has one right value, but for a NaN's bits and the sign of a zero.
  kInexact,  // A float result may be some roundings off.
  kNoValue,
};

// In a form, `{a;b}` is either, and these are filled in. One letter is one text throughout.
//
//   $a $b $c   Any operands. `$b` and `$c` may be literals.
//   $s $t      `$a` and `$b` made small and whole, so that their sums are exact. NaN and infinities
//              remain.
//   $y $z      `$a` and `$b` with a known sign of zero.
//   $w         `$a`, which must not be a float.
//   $d $e      Axes of `$a`.
//   $D         The `axis` and `keepdims` of a reduction of `$a`, with their comma.
//   $:         A colon and a comma for each axis before `$d`.
//   $i $j      Integers, often of each member's own.
//   $n $p      Literals from 0 and from 1, to 3.
//   $T         A dtype.
//   $'n3'      A new argument of that shape, small and whole. See hostile_data.h.
struct Form {
  Rounding rounding;
  std::string_view text;
};

inline constexpr Form kForms[] = {
    // Maps.
    {Rounding::kExact, "$a {+;-;*} $b"},
    {Rounding::kExact, "$b {+;-;*} $a"},
    {Rounding::kExact, "$y {/;//;%} $z"},
    {Rounding::kExact, "$z {/;//;%} $y"},
    {Rounding::kMoves, "$a {<;<=;==;!=;>;>=} $b"},
    {Rounding::kExact, "$w {&;|;^;<<;>>} $b"},
    {Rounding::kExact, "{-;+;~}$a"},
    {Rounding::kExact, "{abs;sign;square;floor;ceil;trunc;round;relu;sqrt;bitwise_count}($a)"},
    {Rounding::kMoves, "{isnan;isinf;isfinite;zeros_like;ones_like}($a)"},
    {Rounding::kMoves, "{minimum;maximum}($a, $b)"},
    {Rounding::kMoves, "clip($a, {$b;None}, {$c;None})"},
    {Rounding::kExact, "copysign($a, where(isnan($z), 1, $z))"},
    {Rounding::kMoves, "where({$a;$a > 0;$c}, $a, $b)"},
    {Rounding::kExact, "{$T($a);astype($a, $T);$a.astype($T)}"},
    {Rounding::kInexact, "$y ** {$z;2;3;-1;0.5;0;$i}"},
    {Rounding::kInexact, "{rsqrt;cbrt;exp;exp2;expm1;log;log2;log10;log1p;erf;sigmoid}($y)"},
    {Rounding::kInexact, "{sin;cos;tan;arcsin;arccos;arctan;sinh;cosh;tanh;arcsinh}($a)"},
    {Rounding::kInexact, "{arctan2($y, $z);hypot($a, $b);logaddexp($s, $t);gelu($s)}"},
    {Rounding::kExact, "{len($a);$a.size;$a.shape[$d];$a.ndim;member_index()} {+;*;-} {$i;$b}"},
    {Rounding::kExact, "arange({$i;len($a);$i, $j;$j, $i, -$p})"},

    // Reductions.
    {Rounding::kExact, "sum($s$D)"},
    {Rounding::kExact, "sum($s * $t$D)"},
    {Rounding::kExact, "{sum($w$D);prod($w$D);prod(sign($a)$D)}"},
    {Rounding::kMoves, "{min;max;any;all}($a$D)"},
    {Rounding::kExact, "{argmin;argmax;count_nonzero}($a$D)"},
    {Rounding::kExact, "$a - {min;max}($a, $d, keepdims=True)"},
    {Rounding::kInexact, "{mean;var;std;logsumexp}($s$D)"},
    {Rounding::kInexact, "{var($s, ddof=1);norm($s);norm($s, axis=$d);layer_norm($s)}"},
    {Rounding::kInexact, "{softmax;log_softmax}($s, $d)"},

    // Selection.
    {Rounding::kMoves, "$a[$:{$i;0;-1}]"},
    {Rounding::kMoves, "$a[$:$i % $a.shape[$d]] if $a.shape[$d] else max($a, $d)"},
    {Rounding::kMoves, "$a[$:{;$i;$n}:{;$j;-$p}{;;:$p;:-$p;:$j | 1}]"},
    {Rounding::kMoves, "$a[{$:None;..., None;None, ..., $i:}]"},
    {Rounding::kMoves, "$a[{$a > 0;$a != $b;$:$b > 0}]"},
    {Rounding::kExact, "{max;argmin;count_nonzero}($a[{$a > 0;$b > 0}])"},
    {Rounding::kMoves, "$a[$:{$b;int64($b) % $a.shape[$d];[0, -1]}]"},
    {Rounding::kMoves, "pad($a, 1)[$:int32($b) % 4 - 2]"},
    {Rounding::kMoves, "$a[arange(len($a)), {$b;argmax($a, 1)}]"},
    {Rounding::kMoves, "take_along_axis($a, {$b;argsort($a, $d);argsort($b, $d)}, $d)"},
    {Rounding::kMoves, "$a[$:combinations($a.shape[$d], {1;2;2;3})[{0;-1}]]"},

    // Control.
    {Rounding::kMoves, "$a if {$i > 0;any($c > 1);not $j} else $b"},
    {Rounding::kMoves, "$a {and;or} {$b;$i}"},
    {Rounding::kMoves, "(lambda u, v=$b: maximum(u, v))($a)"},
    {Rounding::kNoValue, "keep({$i > 0;len($a) > 1;any($a > 0);not all($a)})"},

    // Layout.
    {Rounding::kMoves, "{$a.T;transpose($a);swapaxes($a, $d, $e)}"},
    {Rounding::kMoves, "reshape($a, {-1;(-1, $p);($p, -1);($a.size, 1);$a.shape[::-1]})"},
    {Rounding::kMoves, "concatenate([$a, $b{;, $c;, $a}], $d)"},
    {Rounding::kMoves, "stack([$a, $b{;, $c}], $d)"},
    {Rounding::kMoves, "pad($a, {$n;($n, $p);($i % 3, $j % 3)}{;, constant_values=$p})"},
    {Rounding::kMoves, "window($a, $p)"},

    // Scans and order.
    {Rounding::kExact, "{cumsum($s, $d);cumsum($w, $d);cumprod($w, $d);cumprod(sign($a), $d)}"},
    {Rounding::kMoves, "{cummin;cummax}($a, $d)"},
    {Rounding::kExact, "diff($a, $n, $d)"},
    {Rounding::kExact, "linear_scan(sign(int8($b)), where(isfinite($s), $s, 1))"},
    {Rounding::kMoves, "{sort($a, $d);topk($a, {$n;$i % 5;20})}"},
    {Rounding::kExact, "argsort($a, $d)"},
    {Rounding::kInexact, "median($s{;, $d})"},
    {Rounding::kInexact, "quantile(clip($s, -8, 8), {0;0.3;1;[0.25, 0.9]}{;, $d})"},

    // Products and images.
    {Rounding::kExact, "{$s @ $t;$s @ $t.T;$s.T @ $t;matmul($t, $s);dot($s, $t);outer($s, $t)}"},
    {Rounding::kExact, "{$s @ $'cw';$'nc' @ $'cw' + $b;$'nc' @ $'mc'.T;$'nc'.T @ $'nw'}"},
    {Rounding::kExact, "einsum('{i,i;i,j;ij,j;ij,ik;ij,ij->i;...i,...i;ij,kj->ki;ii,i}', $s, $t)"},
    {Rounding::kExact, "{ternary;binary}($a, {$n;$b})"},
    {Rounding::kExact, "{ternary;binary}({$a;$'nw'}, 1) @ {ternary;binary}($'cw', 1).T"},
    {Rounding::kExact, "conv2d({$s;$'3nm';$'35n'}, {$'c322';$'2311'}, $p, {$n;1})"},
    {Rounding::kExact, "conv2d(ternary({$a;$'3nm'}, 1), binary($'c322', 0), $p, 1)"},
    {Rounding::kMoves, "max_pool2d({$a;$a[None]}, {1;2;(2, 3)}, {None;$p}, {0;1})"},
    {Rounding::kInexact, "avg_pool2d({$s;$s[None]}, {1;2;(2, 3)}, {None;$p}, {0;1})"},

    // Across members.
    {Rounding::kExact, "{batch_sum($s);batch_sum(sum($s$D));batch_sum($w)}"},
    {Rounding::kMoves, "{batch_min;batch_max}({$a;max($a);min($a, $d)})"},
    {Rounding::kInexact, "batch_mean({$s;sum($s)})"},
    {Rounding::kExact, "batch_histogram($a, {1;5;300}, {-3;0.5}, {4;1e30}{;, $t})"},
};

}  // namespace tensorwise
