"""Seeded random programs, whose gradients are checked against PyTorch's autograd run on each
member, in float64.

A statement is Python as well as the language, and `TORCH` gives its names their meaning in PyTorch.
Values stay near 1, so one tolerance serves. What an empty member makes infinite or NaN is replaced
by `where`, which must then pass back exactly nothing.
"""

import random
from collections import namedtuple

import numpy as np
import torch
from shapes import broadcast, replaced
from torch.nn import functional

import tensorwise as tw

# A str names a ragged extent.
SHAPES = [("n",), ("n",), ("n", 3), ("n", 3), ("n", 20), (2, "n"), ("n", "m"), ("n", 1, 5)]
LENGTHS = [0, 0, 1, 1, 2, 3, 7, 15, 16, 17, 33, 65, 300]
# Past a chunk, so that threads or blocks share the member.
SPLIT = 40_001
MOST_ELEMENTS = 300_000
TABLE_ROWS = 11

Value = namedtuple("Value", "name shape")


def reduction(function):
    """Of nothing it gives NaN, and no gradient."""

    def call(a, axis, keepdims):
        if a.numel():
            return function(a, tuple(range(a.ndim)) if axis is None else axis, keepdim=keepdims)
        return a.detach().sum(axis, keepdim=keepdims) + torch.nan

    return call


def prod(a, axis, keepdim):
    for each in sorted(np.atleast_1d(axis) % a.ndim, reverse=True):
        a = a.prod(int(each), keepdim)
    return a


def linear_scan(a, b):
    """By doubling, which takes few steps."""
    for shift in (1 << k for k in range(len(b).bit_length())):
        b = torch.cat([b[:shift], a[shift:] * b[:-shift] + b[shift:]])
        a = torch.cat([a[:shift], a[shift:] * a[:-shift]])
    return b


def tensor(a):
    return torch.as_tensor(a, dtype=torch.float64)


NAMED_ALIKE = """abs arange arctan arctan2 arcsinh concatenate cos cosh cumprod cumsum einsum erf
    exp expm1 hypot isfinite log log1p log_softmax logaddexp maximum minimum relu rsqrt sigmoid sin
    softmax sqrt square stack swapaxes tanh where"""
TORCH = {name: getattr(torch, name) for name in NAMED_ALIKE.split()} | {
    "argsort": lambda a, axis: a.argsort(dim=axis, stable=True),
    "clip": torch.clip,
    "cummax": lambda a, axis: a.cummax(axis).values,
    "cummin": lambda a, axis: a.cummin(axis).values,
    "diff": lambda a, axis: a.diff(dim=axis),
    "gelu": functional.gelu,
    "layer_norm": lambda a, eps: (
        functional.layer_norm(a, a.shape[-1:], eps=eps) if a.numel() else a
    ),
    "linear_scan": linear_scan,
    "logsumexp": reduction(torch.logsumexp),
    "max": reduction(torch.amax),
    "mean": reduction(torch.mean),
    "median": lambda a, axis: reduction(lambda a, k, keepdim: a.quantile(0.5, k))(a, axis, False),
    "min": reduction(torch.amin),
    "norm": lambda a, axis, keepdims: torch.linalg.vector_norm(a, dim=axis, keepdim=keepdims),
    "pad": lambda a, widths: functional.pad(a, widths * a.ndim),
    "prod": lambda a, axis, keepdims: prod(a, range(a.ndim) if axis is None else axis, keepdims),
    "sort": lambda a, axis: a.sort(dim=axis, stable=True).values,
    "sum": lambda a, axis, keepdims=False: a.sum(axis, keepdim=keepdims),
    "take_along_axis": lambda a, indices, axis: a.gather(axis, indices),
    "topk": lambda a, k: a.sort(dim=-1, descending=True, stable=True).values[..., :k],
    "var": reduction(lambda a, axis, keepdim: a.var(axis, correction=0, keepdim=keepdim)),
    "window": lambda a, k: a[torch.arange(max(len(a) - k + 1, 0))[:, None] + torch.arange(k)],
}

MAPS = [
    f"{name}({{a}})" for name in "abs arctan arcsinh cos erf gelu relu sigmoid sin tanh".split()
]
MAPS += ["-{a}", "exp(sin({a}))", "expm1(tanh({a}))", "log1p(square({a}))", "cosh(cos({a}))"]
MAPS += ["rsqrt(1 + {a}**2)", "clip({a}, -0.7, 0.6)", "tanh({a})**3"]
# PyTorch needs the inner `where`, and we must not.
GUARDED = [
    ("where({a} > 0.3, log({a}), {a})", "where({a} > 0.3, log(where({a} > 0.3, {a}, 1)), {a})"),
    ("where({a} < 0.3, 0, sqrt({a}))", "where({a} < 0.3, 0, sqrt(where({a} < 0.3, 1, {a})))"),
]
PAIRS = ["{a} + {b}", "{b} - {a}", "{a} * sin({b})", "tanh({a} * {b})", "{a} / (1 + {b} * {b})"]
PAIRS += ["maximum({a}, {b} + 0.1)", "minimum({b} - 0.1, {a})", "where({b} > 0.3, {a}, {b})"]
PAIRS += ["logaddexp({a}, {b})", "hypot({a}, 2 + sin({b}))", "arctan2({a}, 2 + cos({b}))"]
PAIRS += ["(1.5 + sin({a}))**tanh({b})"]


class Program:
    def __init__(self, seed, split=SPLIT):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.pick = pick = self.random.choice
        shape = pick(SHAPES)
        lengths = [pick(LENGTHS) for _ in range(pick([1, 3, 5]))] + [0, 5]
        # Many tiny members run side by side.
        lengths += self.numbers.integers(0, 5, pick([0, 0, 40])).tolist() + pick([[], [], [split]])
        self.random.shuffle(lengths)
        extents = [{"n": n, "m": pick([0, 1, 2, 17] if n < 999 else [2])} for n in lengths]
        width = 4 if isinstance(shape[-1], str) else shape[-1]
        nested = {"x": shape, "y": shape, "z": ("m", *shape[1:]), "s": pick([(), (width,)])}
        shared = {"w": (width,), "W": (width, pick([2, 24])), "E": (TABLE_ROWS, width), "k": ()}

        self.values = [Value(*each) for each in (nested | shared).items()]
        # Each member's values by name. The shared ones are the same tensors in all.
        common = {name: self.normal(shape).requires_grad_() for name, shape in shared.items()}
        self.members = [
            common
            | {k: self.normal([e.get(n, n) for n in s]).requires_grad_() for k, s in nested.items()}
            | {"ids": torch.tensor(self.numbers.integers(-TABLE_ROWS, TABLE_ROWS, e["n"]))}
            for e in extents
        ]
        self.inputs, self.shared = self.values[:], set(shared)
        self.kept, self.lines = list(self.members), []
        if pick([0, 0, 0, 1]):
            self.lines.append(f"keep(len(ids) != {(dropped := pick(lengths))})")
            self.kept = [each for each in self.members if len(each["ids"]) != dropped]

        last = self.values[0]
        for _ in range(self.random.randint(2, 7)):
            last = self.grow(pick([last] * 12 + self.values)) or last
        self.results = [v for v in self.values[len(self.inputs) : -1] if pick([0, 0, 0, 1])] + [
            last
        ]
        self.source = "\n".join([*self.lines, ", ".join(value.name for value in self.results)])
        used = [value for value in self.inputs if value.name in tw.compile(self.source).parameters]
        self.wanted = [value for value in used if pick([0, 1, 1])] or used

    def normal(self, shape):
        return tensor(self.numbers.standard_normal(shape))

    def add(self, text, shape, a, b=None, theirs=None):
        """Adds the statement `text`, whose operands are {a} and {b}, unless it is too big."""
        value, b = Value(f"v{len(self.lines)}", tuple(shape)), b if "{b}" in text else a
        code = compile((theirs or text).format(a=a.name, b=b.name), "<step>", "eval")
        made = [eval(code, TORCH, member) for member in self.kept]
        if max(each.numel() for each in made) > 4 * MOST_ELEMENTS:
            return None
        self.lines.append(f"{value.name} = {text.format(a=a.name, b=b.name)}")
        if {a.name, b.name} <= self.shared and "ids" not in text:
            self.shared.add(value.name)
        return self.record(value, made)

    def record(self, value, made):
        for member, each in zip(self.kept, made, strict=True):
            member[value.name] = each
        self.values.append(value)
        return value

    def size(self, a):
        return max(member[a.name].numel() for member in self.kept)

    def axis(self, a):
        """One of `a`'s, and a way to write it."""
        axis = self.pick(range(len(a.shape)))
        return axis, self.pick([axis, axis - len(a.shape)])

    def grow(self, a):
        steps = [self.map, self.pair, self.pair, self.lookup]
        if not any(isinstance(extent, str) for extent in a.shape) and a.name not in self.shared:
            steps += [self.batch]
        if a.shape:
            steps += [self.reduction] * 3 + [self.along, self.along, self.slice, self.mask]
            steps += [self.layout, self.product, self.product]
        return self.pick(steps)(a)

    def map(self, a):
        ours, theirs = self.pick([(text, text) for text in MAPS] + GUARDED * 2)
        return self.add(ours, a.shape, a, theirs=theirs)

    def pair(self, a):
        fits = [b for b in self.values if broadcast(a.shape, b.shape) is not None]
        b = self.pick([b for b in fits if self.size(a) * self.size(b) < 1e7 or b.shape == a.shape])
        return self.add(self.pick(PAIRS), broadcast(a.shape, b.shape), a, b)

    def lookup(self, a):
        """Rows by their ids, from the table, or from the member itself."""
        if a.shape[:1] == ("n",):
            return self.add("{a}[ids % (len(ids) + (len(ids) == 0))]", a.shape, a)
        table = self.pick([b for b in self.values if b.shape[:1] == (TABLE_ROWS,)])
        return self.add("{a}[ids]", ("n", *table.shape[1:]), table)

    def batch(self, a):
        name, function = self.pick([("mean", torch.mean), ("sum", torch.sum), ("max", torch.amax)])
        value = Value(f"v{len(self.lines)}", a.shape)
        self.lines.append(f"{value.name} = batch_{name}({a.name})")
        self.shared.add(value.name)
        total = function(torch.stack([member[a.name] for member in self.kept]), 0)
        return self.record(value, [total] * len(self.kept))

    def finite(self, text, shape, a):
        return self.add(f"(lambda r: where(isfinite(r), r, 0.5))({text})", shape, a)

    def reduction(self, a):
        axis, written = self.axis(a)
        axes, keeps = [axis], self.pick([False, True])
        if self.pick([0, 0, 1]):
            axes, written = range(len(a.shape)), None
        shape = [1 if k in axes else n for k, n in enumerate(a.shape) if keeps or k not in axes]
        options = f"axis={written}, keepdims={keeps}"
        name = self.pick("sum sum mean mean max min var logsumexp norm prod median".split())
        if name == "median":
            return self.finite(f"median({{a}}, {axis})", replaced(a.shape, axis), a)
        if name == "prod":
            return self.add(f"arctan(prod(1 + sin({{a}} * 9) / 99, {options}))", shape, a)
        if name in ("sum", "norm"):
            operand = "{a}" if name == "sum" else "2 + sin({a})"
            return self.add(f"arcsinh({name}({operand}, {options}))", shape, a)
        return self.finite(f"{name}({{a}}, {options})", shape, a)

    def along(self, a):
        """Scans, normalisers and order."""
        axis, k = self.axis(a)
        b = self.pick([b for b in self.values if b.shape == a.shape])
        texts = [f"{name}({{a}}, {k})" for name in "softmax log_softmax cummax cummin sort".split()]
        texts += [f"arcsinh(cumsum({{a}}, {k}))", f"cumprod(sin({{a}}), {k})"]
        texts += ["layer_norm({a}, 0.1)", "linear_scan(sin({b}) * 0.9, {a})"]
        texts += [f"take_along_axis({{a}}, argsort({{b}} > 0.3, {k}), {k})"]
        return self.add(self.pick(texts), a.shape, a, b)

    def slice(self, a):
        axis, _ = self.axis(a)
        part, extent = (
            self.pick(["1:", ":-1", "::2", ":8", "-17:", "3:40:3", "::-1"]),
            a.shape[axis],
        )
        text = f"{{a}}[{':, ' * axis}{part}]"
        if part == "::-1":
            return self.add(text, a.shape, a, theirs=f"{{a}}.flip({axis})")
        left = (
            f"{extent}[{part}]"
            if isinstance(extent, str)
            else len(eval(f"range({extent})[{part}]"))
        )
        return self.add(text, replaced(a.shape, axis, left), a) if left else None

    def mask(self, a):
        b = self.pick([b for b in self.values if b.shape and b.shape == a.shape[: len(b.shape)]])
        test = self.pick(["> 0.3", "< 0.9", "> 1e9"])
        shape = (f"{b.name} {test}", *a.shape[len(b.shape) :])
        return self.add(f"{{a}}[{{b}} {test}]", shape, a, b)

    def layout(self, a):
        axis, k = self.axis(a)
        b = self.pick([b for b in self.values if b.shape == a.shape])
        other = f"length {len(self.lines)}"
        swapped = list(a.shape)
        swapped[0], swapped[axis] = swapped[axis], swapped[0]
        steps = [
            (f"swapaxes({{a}}, 0, {k})", swapped),
            ("{a}.reshape(-1)", [other]),
            (f"concatenate([{{a}}, {{b}}], {k})", replaced(a.shape, axis, other)),
            ("pad({a}, (1, 2))", [f"{n} padded" for n in a.shape]),
            (f"diff({{a}}, axis={k})", replaced(a.shape, axis, other)),
            ("topk({a}, 3)", [*a.shape[:-1], other]),
        ]
        if len(a.shape) < 3:
            steps += [("stack([{a}, {b}], 0)", [2, *a.shape])]
            steps += [("window({a}, 3)", [other, 3, *a.shape[1:]])]
            steps += [("{a}[:, None]", [a.shape[0], 1, *a.shape[1:]])] * 2 * (self.size(a) < 999)
        return self.add(*self.pick(steps), a, b)

    def product(self, a):
        """Sums an axis that `a` has in common with another value."""
        axis, _ = self.axis(a)
        fits = [b for b in self.values if a.shape[axis] in b.shape and len(a.shape + b.shape) <= 5]
        if not fits:
            return None
        b = self.pick(fits)
        theirs = b.shape.index(a.shape[axis])
        outer = (
            np.prod(replaced(member[a.name].shape, axis) + replaced(member[b.name].shape, theirs))
            for member in self.kept
        )
        if max(outer) > MOST_ELEMENTS:
            return None
        left, right = "abcd"[: len(a.shape)], "pqrs"[: len(b.shape)]
        right = right.replace(right[theirs], left[axis])
        out = (left + right).replace(left[axis], "")
        shape = replaced(a.shape, axis) + replaced(b.shape, theirs)
        return self.add(f"arcsinh(einsum('{left},{right}->{out}', {{a}}, {{b}}))", shape, a, b)

    def tensors(self, value, members):
        return [m[value.name] for m in (members[:1] if value.name in self.shared else members)]

    def argument(self, value, tensors, device):
        arrays = [each.detach().numpy() for each in tensors]
        if value.name in self.shared:
            return tw.to_device(arrays[0], device)
        ragged = [axis for axis, extent in enumerate(value.shape) if isinstance(extent, str)]
        return tw.nested(arrays, ragged=ragged).to(device)


def assert_close(found, expected, what):
    """`expected` has a tensor for each member, or one that is shared."""
    found = found.to("cpu") if hasattr(found, "to") else found
    found = list(found) if isinstance(found, tw.NestedTensor) else [found]
    assert len(found) == len(expected), what
    for member, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        theirs = theirs.detach().numpy()
        assert np.isfinite(theirs).all(), what
        allowed = 1e-8 * (1 + np.abs(theirs).max(initial=0))
        np.testing.assert_allclose(
            ours, theirs, 0, allowed, err_msg=f"member {member} of {what}", strict=True
        )


def pulled_back(outputs, cotangents, inputs):
    """Autograd's gradients, in a list for each of the lists `inputs`."""
    total = sum((a * g).sum() for a, g in zip(sum(outputs, []), sum(cotangents, []), strict=True))
    leaves = sum(inputs, [])
    if not total.requires_grad:
        return [[torch.zeros_like(leaf) for leaf in each] for each in inputs]
    made = iter(torch.autograd.grad(total, leaves, create_graph=True, materialize_grads=True))
    return [[next(made) for _ in each] for each in inputs]


def check(seed, device="cpu", twice=False, split=SPLIT):
    """The vector-Jacobian product, or `value_and_grad`, and then perhaps the product of that."""
    program = Program(seed, split)
    members, names = program.members, [value.name for value in program.wanted]
    arguments = {
        value.name: program.argument(value, program.tensors(value, members), device)
        for value in [*program.inputs, Value("ids", ("n",))]
    }
    inputs = [program.tensors(value, members) for value in program.wanted]
    results, outputs = program.results, [program.tensors(v, program.kept) for v in program.results]
    f, what = tw.compile(program.source), f"seed {seed}, for {names}:\n{program.source}"

    for prefix in "gh"[: 1 + twice]:
        if not twice and program.pick([0, 0, 1]):
            f, first = f.value_and_grad(*names), outputs
            cotangents = [[torch.ones_like(a) for a in each] for each in outputs]
        else:
            given, first = [f"{prefix}{k}" for k in range(len(outputs))], []
            f = f.vjp(*names, cotangents=given)
            cotangents = [[program.normal(a.shape) for a in each] for each in outputs]
            for name, value, tensors in zip(given, results, cotangents, strict=True):
                arguments[name] = program.argument(value, tensors, device)
        results, outputs = program.wanted, pulled_back(outputs, cotangents, inputs)
        found = f(**arguments)
        found = found if isinstance(found, tuple) else [found]
        for k, (ours, theirs) in enumerate(zip(found, first + outputs, strict=True)):
            assert_close(
                ours,
                theirs,
                f"result {k} of {'vjp ' + prefix if not first else 'value_and_grad'}, {what}",
            )
