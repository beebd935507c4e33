"""Random programs, as text and traced, against NumPy run on each member.

Each value carries a bound on how far from NumPy's it may be. That is 0 for integers, IEEE
arithmetic and selection. Sums and maths functions add what docs/language.md promises, and NumPy's
own error, measured in long double. Later steps carry the bounds forward. A step that is not
continuous, such as a comparison or a mask, takes only exact operands.

TENSORWISE_RANDOM_EXAMPLES asks for more programs.
"""

import os
import types
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from shapes import broadcast, replaced

import tensorwise as tw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = ["float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = FLOATS * 4 + INTEGERS + ["bool"]
# A str names a ragged extent.
SHAPES = [("n",), ("n",), ("n", 3), ("n", 16), (2, "n"), ("n", "m"), ("n", 1, 5)]
LENGTHS = [0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 1025, 40_001]
MOST_ELEMENTS = 200_000


def extreme(function, end):
    def call(a, **options):
        kind = a.dtype.kind
        ends = {"f": (-np.inf, np.inf), "b": (False, True)}.get(kind)
        return function(
            a, **options, initial=(ends or (np.iinfo(a.dtype).min, np.iinfo(a.dtype).max))[end]
        )

    return call


def arg_extreme(function):
    def call(a, **options):
        return function(a, **options) if a.size else np.full_like(np.sum(a, **options), -1, int)

    return call


# NumPy, but for the cases that the language defines and NumPy does not.
REFERENCE = types.SimpleNamespace(**vars(np))
REFERENCE.max, REFERENCE.min = extreme(np.max, 0), extreme(np.min, 1)
REFERENCE.argmax, REFERENCE.argmin = arg_extreme(np.argmax), arg_extreme(np.argmin)
REFERENCE.argsort = lambda a, axis: np.argsort(a, axis, stable=True)


def size(a):
    """Magnitudes. Infinities and NaN are not rounded, so they count as 0."""
    return np.nan_to_num(np.abs(np.asarray(a, np.longdouble)), posinf=0)


def times(error, a):
    return np.where(error == 0, 0, error * np.abs(np.asarray(a, np.longdouble)))


@dataclass
class Value:
    name: str
    shape: tuple
    members: list
    errors: list | None = None  # None if it is exact.

    @property
    def kind(self):
        return np.asarray(self.members[0]).dtype.kind

    def error(self, member):
        return self.errors[member] if self.errors else np.zeros(np.shape(self.members[member]))


class Program:
    """Grows by a statement at a time. Each statement is both Python and the language."""

    def __init__(self, draw):
        self.draw = draw
        self.lines = []
        random = np.random.default_rng(draw(st.integers(0, 1000)))
        shape = self.pick(SHAPES)
        lengths = draw(st.lists(st.sampled_from(LENGTHS), min_size=1, max_size=5))
        # Many tiny members run side by side.
        lengths += random.integers(0, 5, self.pick([0, 0, 40])).tolist()
        extents = [
            {"n": n, "m": random.choice([0, 1, 2, 17] if n < 2000 else [2])} for n in lengths
        ]
        shapes = [tuple(each.get(extent, extent) for extent in shape) for each in extents]
        special = draw(st.booleans())

        def array(shape, dtype):
            if dtype in FLOATS:
                values = np.asarray(random.normal(0, 3, shape))
                odd = [0.0, -0.0, 1, 1, -2] + [np.nan, np.inf, -np.inf] * special
                return np.where(
                    random.random(shape) < 0.1, random.choice(odd, shape), values
                ).astype(dtype)
            if special and dtype != "bool":
                return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
            return random.integers(
                -2 if dtype[0] == "i" else 0, 2 if dtype == "bool" else 9, shape
            ).astype(dtype)

        self.values, self.arguments = [], {}
        ragged = [axis for axis, extent in enumerate(shape) if isinstance(extent, str)]
        for name in "xy":
            dtype = self.pick(DTYPES)
            self.values.append(Value(name, shape, [array(each, dtype) for each in shapes]))
            self.arguments[name] = tw.nested(self.values[-1].members, ragged=ragged)
        shared = () if isinstance(shape[-1], str) else shape[-1:]
        self.arguments |= {
            "w": array(shared, self.pick(DTYPES)),
            "k": self.pick([0, 1, 3, 0.1, -2.5]),
        }
        self.shared = [
            Value(name, shape, [value] * len(shapes))
            for name, shape, value in [
                ("w", shared, self.arguments["w"]),
                ("k", (), self.arguments["k"]),
            ]
            + [(repr(number), (), number) for number in (2, 0.3)]
        ]

    def pick(self, options):
        return self.draw(st.sampled_from(options))

    def partner(self, a, exact):
        """A value that broadcasts against `a`."""
        fits = [b for b in self.values + self.shared if broadcast(a.shape, b.shape) is not None]
        return self.pick([b for b in fits if not (exact and b.errors)])

    def axis(self, a):
        """One of `a`'s, and a way to write it."""
        axis = self.pick(range(len(a.shape)))
        return axis, self.pick([axis, axis - len(a.shape)])

    def add(self, text, shape, a, b=None, *, carried=None, rounded=None):
        """Adds the statement `text`, in which {a} and {b} are the operands.

        The result's bound is `carried`, from the operands' bounds `ea` and `eb`, and `rounded`,
        which is the step's own. They are given the result `r` and its dtype's `eps` too.
        """
        b = b or a
        value = Value(f"v{len(self.lines)}", shape, [], [])
        code = compile(text.format(a="a", b="b"), "<step>", "eval")
        for member, (x, y) in enumerate(zip(a.members, b.members, strict=True)):
            try:
                r = eval(code, {"np": REFERENCE, "a": x, "b": y})
            except TypeError:
                if "b" in (a.kind, b.kind):  # Bools cannot be negated or subtracted.
                    return
                raise
            value.members.append(r)
            if r.dtype.kind != "f" or not (rounded or a.errors or b.errors):
                continue
            eps = np.finfo(r.dtype).eps
            names = globals() | {"a": x, "b": y, "r": r, "eps": eps}
            error = np.zeros(r.shape)
            if a.errors or b.errors:
                error = error + eval(
                    carried, names | {"ea": a.error(member), "eb": b.error(member)}
                )
            if rounded:
                precise = eval(code, {"np": REFERENCE, "a": np.asarray(x, np.longdouble)})
                error = error + eval(rounded, names) + size(r - precise)
            value.errors.append(np.where(np.isnan(error), np.inf, error))
        value.errors = value.errors or None
        self.lines.append(f"{value.name} = {text.format(a=a.name, b=b.name)}")
        self.values.append(value)

    def arithmetic(self, a):
        # Operands that differ a little may round differently.
        text, carried = self.pick(
            [
                ("{a} + {b}", "ea + eb + eps * (size(r) + ea + eb)"),
                ("{b} - {a}", "ea + eb + eps * (size(r) + ea + eb)"),
                (
                    "{a} * {b}",
                    "(times(ea, b) + times(eb, a) + ea * eb) * (1 + eps) + eps * size(r)",
                ),
                ("np.maximum({a}, {b})", "ea + eb + eps * size(r)"),
                ("np.minimum({b}, {a})", "ea + eb + eps * size(r)"),
            ]
        )
        b = self.partner(a, exact=False)
        self.add(text, broadcast(a.shape, b.shape), a, b, carried=carried)

    def exact_binary(self, a):
        b = self.partner(a, exact=True)
        # The sign of a zero may differ, so no float divisor has one.
        texts = ["{a} < {b}", "{a} >= {b}", "{a} == {b}", "{b} != {a}", "{a} / abs({b})"]
        texts += ["np.where({a} > 1, {a}, {b})", "{a} // abs({b})", "{a} % {b}"]
        if np.result_type(a.members[0], b.members[0]).kind != "f":
            texts += [
                "{a} & {b}",
                "{a} | {b}",
                "{a} ^ {b}",
                "{a} >> {b}",
                "{a} << {b}",
                "{a} // {b}",
            ]
        self.add(self.pick(texts), broadcast(a.shape, b.shape), a, b)

    def exact_unary(self, a):
        texts = [f"{{a}}.astype(np.{self.pick(FLOATS + ['bool'])})", "np.clip({a}, 1, 5)"]
        if a.kind == "f":
            names = ["floor", "ceil", "trunc", "round", "sqrt", "sign", "isnan", "isfinite"]
            texts += [f"np.{name}({{a}})" for name in names]
            texts += [f"np.where(abs({{a}}) < 99, abs({{a}}), 0).astype(np.{self.pick(INTEGERS)})"]
        else:
            texts += ["~{a}", "np.bitwise_count({a})", f"{{a}}.astype(np.{self.pick(INTEGERS)})"]
        self.add(self.pick(texts), a.shape, a)

    def smooth(self, a):
        self.add(self.pick(["-{a}", "abs({a})"]), a.shape, a, carried="ea")

    def maths(self, a):
        # The slope of these is 1 at most.
        names = ["tanh", "sin", "cos", "arctan", "arcsinh"]
        names += [] if a.errors else ["exp", "expm1", "log", "log1p", "log2", "cbrt", "tan", "cosh"]
        ulps = "3.5 * np.spacing(size(r).astype(r.dtype))"
        self.add(
            f"np.{self.pick(names)}({{a}})", a.shape, a, carried="ea * (1 + 4 * eps)", rounded=ulps
        )

    def reduction(self, a):
        names = ["sum", "sum", "mean", "max", "min"]
        names += [] if a.errors else ["argmax", "argmin", "any", "all", "count_nonzero"]
        names += [] if a.kind == "f" else ["prod"]
        name = self.pick(names)
        axis, written = self.axis(a)
        axes = [axis]
        if self.draw(st.booleans()):
            axes, written = range(len(a.shape)), None
        elif len(a.shape) > 2 and "arg" not in name and self.draw(st.booleans()):
            axes = written = tuple(k for k in range(len(a.shape)) if k != axis)
        keeps = self.draw(st.booleans())
        shape = tuple(
            1 if k in axes else n for k, n in enumerate(a.shape) if keeps or k not in axes
        )
        options = f"axis={written}, keepdims={keeps}"
        carried, rounded = f"np.max(ea, initial=0, {options})", None
        if name in ("sum", "mean"):
            # In float32, 2e-6 is 17 eps. A mean also divides.
            carried = (
                f"size(np.{name}(ea, {options})) * 1.001 + np.where(np.isinf({carried}), np.inf, 0)"
            )
            rounded = f"17 * eps * size(np.{name}(size(a), {options})) + eps * size(r)"
        self.add(f"np.{name}({{a}}, {options})", shape, a, carried=carried, rounded=rounded)

    def scan(self, a):
        axis, written = self.axis(a)
        text = f"np.cumsum({{a}}, axis={written})"
        # In any order, a term passes through fewer than n additions.
        rounded = f"a.shape[{axis}] * eps / 2 * {text.format(a='size(a)')}"
        if a.kind != "f" and self.draw(st.booleans()):
            text = text.replace("cumsum", "cumprod")
        self.add(text, a.shape, a, carried=text.format(a="ea") + " * 1.01", rounded=rounded)

    def order(self, a):
        axis, written = self.axis(a)
        if (name := self.pick(["sort", "argsort", "take_along_axis", "diff"])) == "diff":
            extent = self.sliced(a.shape[axis], "1:")
            self.add(f"np.diff({{a}}, axis={written})", replaced(a.shape, axis, extent), a)
        elif name == "take_along_axis":
            b = self.pick([b for b in self.values if b.shape == a.shape and not b.errors])
            self.add(f"np.{name}({{a}}, np.argsort({{b}}, {written}), {written})", a.shape, a, b)
        else:
            self.add(f"np.{name}({{a}}, {written})", a.shape, a)

    @staticmethod
    def sliced(extent, part):
        if isinstance(extent, int) and "shape" not in part:
            return len(eval(f"range({extent})[{part}]"))
        return extent if part == "::-1" else f"{extent}[{part}]"

    def move(self, text, shape, a, b=None):
        """A step that only moves the elements of `a`, and their bounds with them."""
        self.add(text, shape, a, b, carried=text.format(a="ea", b="b"))

    def slice(self, a):
        axis, _ = self.axis(a)
        parts = ["1:", ":-1", "::-1", "::2", ":8", "-17:", "3:40:3", "-2::-5"]
        if isinstance(a.shape[axis], str):
            parts.append(f"{{a}}.shape[{axis}] // 2:")
        part = self.pick(parts)
        shape = replaced(a.shape, axis, self.sliced(a.shape[axis], part))
        self.move(f"{{a}}[{':, ' * axis}{part}]", shape, a)

    def mask(self, a):
        exact = [b for b in self.values if b.shape and not b.errors]
        if masks := [b for b in exact if b.shape == a.shape[: len(b.shape)]]:
            b, test = self.pick(masks), self.pick(["> 0", "< 2", "== 1", "> 100"])
            shape = (f"{b.name} {test}", *a.shape[len(b.shape) :])
            self.move(f"{{a}}[{{b}} {test}]", shape, a, b)

    def layout(self, a):
        axis, written = self.axis(a)
        longer = f"length {len(self.lines)}"
        steps = [
            ("{a}.T", a.shape[::-1]),
            ("{a}.reshape(-1)", (longer,)),
            (f"np.concatenate([{{a}}, {{a}}], {written})", replaced(a.shape, axis, longer)),
            ("np.pad({a}, (1, 2))", tuple(f"{n} padded" for n in a.shape)),
        ]
        if len(a.shape) < 3:
            steps.append(
                (f"np.stack([{{a}}, {{a}}], {axis})", replaced(a.shape, axis, 2, a.shape[axis]))
            )
        if len(a.shape) == 1 and max(map(len, a.members)) ** 2 < MOST_ELEMENTS:
            steps.append(("{a}[:, None]", (*a.shape, 1)))
        self.move(*self.pick(steps), a)

    def grow(self):
        small = [
            a for a in self.values if max(map(np.size, a.members)) < MOST_ELEMENTS
        ] or self.values[:1]
        a = self.pick([small[-1]] * len(small) * 2 + small)
        steps = [self.arithmetic, self.arithmetic, self.smooth]
        steps += [self.maths] if a.kind == "f" else []
        steps += [] if a.errors else [self.exact_binary, self.exact_unary]
        if a.shape:
            steps += [self.reduction] * 3 + [self.scan, self.slice, self.mask, self.layout]
            steps += [] if a.errors else [self.order]
        self.pick(steps)(a)

    def __repr__(self):
        return "\n".join([*self.lines, *(f"# {k}: {v!r}" for k, v in self.arguments.items())])


@st.composite
def programs(draw):
    program = Program(draw)
    for _ in range(draw(st.integers(2, 9))):
        program.grow()
    # A value that is not a result may be fused away. The last always is one.
    program.results = [v for v in program.values[2:-1] if program.pick([0, 0, 1])] + program.values[
        -1:
    ]
    return program


def assert_within_bounds(result, value):
    assert len(result) == len(value.members)
    for member, (got, expected) in enumerate(zip(result, value.members, strict=True)):
        where = f"{value.name}, member {member}"
        if value.errors:
            error = value.errors[member]
            assert got.shape == expected.shape, where
            is_near = np.isinf(error) | (np.abs(got.astype(np.longdouble) - expected) <= error)
            got = np.where(is_near, expected.astype(got.dtype), got)
        np.testing.assert_array_equal(got, expected, err_msg=where, strict=True)


@settings(
    max_examples=int(os.environ.get("TENSORWISE_RANDOM_EXAMPLES", 100)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(programs())
def test_random_programs_agree_with_numpy(program):
    result = ", ".join(value.name for value in program.results)
    scope = {"np": np}
    exec("\n    ".join(["def f(x, y, w, k):", *program.lines, f"return {result}"]), scope)
    for function in tw.compile("\n".join([*program.lines, result])), tw.tensorwise(scope["f"]):
        results = function(**program.arguments)
        results = results if isinstance(results, tuple) else [results]
        for got, value in zip(results, program.results, strict=True):
            assert_within_bounds(got, value)
