"""Random einsum strings and shapes of matrix products, against NumPy run on each member.

The data are whole numbers, so every order of summing gives the same result.
TENSORWISE_RANDOM_EXAMPLES asks for more seeds.
"""

import os

import numpy as np
import pytest

import tensorwise as tw

SEEDS = range(int(os.environ.get("TENSORWISE_RANDOM_EXAMPLES", 6)))
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["float32"] * 4 + ["float64", "float16", "bool", "bool", *INTEGERS]
# A str names a ragged extent.
LENGTHS = {"n": [3, 0, 1, 5], "m": [2, 4, 0, 1]}
EXTENTS = ["n", "n", "m", 1, 2, 3, 4]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def operands(random, shapes):
    """For each shape, the argument and what it is in each member."""
    same = pick(random, DTYPES) if random.random() < 0.6 else None
    for shape in shapes:
        dtype = np.dtype(same or pick(random, DTYPES))
        # Integers of one dtype wrap round. Others may become floats, which must stay exact.
        most = 128 if same in INTEGERS else 2
        members = [
            random.integers(-most * (dtype.kind in "if"), most, extents).astype(dtype)
            for extents in ([LENGTHS[e][k] if e in LENGTHS else e for e in shape] for k in range(4))
        ]
        ragged = [axis for axis, extent in enumerate(shape) if extent in LENGTHS]
        if ragged or random.random() < 0.4:
            yield tw.nested(members, ragged=ragged), members
        else:
            yield members[0], members[:1] * 4


def check(random, calls):
    """Each call is a format and the shapes of its operands. They share a compilation."""
    arguments, texts, expected = {}, [], []
    for text, shapes in calls:
        made = {f"x{len(arguments) + k}": pair for k, pair in enumerate(operands(random, shapes))}
        arguments |= {name: argument for name, (argument, _) in made.items()}
        texts.append(text.format(*made))
        scopes = [{name: members[k] for name, (_, members) in made.items()} for k in range(4)]
        expected.append([eval(texts[-1], {"np": np}, scope) for scope in scopes])
    results = tw.compile(", ".join(texts))(**arguments)
    for call, result, members in zip(calls, results, expected, strict=True):
        for k, wanted in enumerate(members):
            got = result[k] if isinstance(result, tw.NestedTensor) else result
            np.testing.assert_array_equal(got, wanted, f"{call}, member {k}", strict=True)


def broadcasting(random, shape):
    """A shape that broadcasts to `shape`."""
    return [e if random.random() < 0.8 else 1 for e in shape[random.integers(len(shape) + 1) :]]


def random_einsum(random):
    extents = {letter: pick(random, EXTENTS) for letter in "aZiBk"}
    unnamed = [pick(random, EXTENTS) for _ in range(random.integers(3))]
    terms, shapes = [], []
    for _ in range(random.integers(1, 5)):
        term = [pick(random, list(extents)) for _ in range(random.integers(4))]
        own = {letter: e if random.random() < 0.9 else 1 for letter, e in extents.items()}
        shape = [own[letter] for letter in term]
        if random.random() < 0.3:
            place = random.integers(len(term) + 1)
            term.insert(place, "...")
            shape[place:place] = broadcasting(random, unnamed)
        terms.append(term)
        shapes.append(shape)
    text = pick(random, [",", " , "]).join(map("".join, terms))
    if random.random() < 0.7:
        used = random.permutation(sorted({label for term in terms for label in term}))
        text += " ->" + "".join(label for label in used if label == "..." or random.random() < 0.5)
    return f"np.einsum('{text}'{', {}' * len(terms)})", shapes


def random_product(random):
    rows, inner, columns, *stack = (pick(random, EXTENTS) for _ in range(5))
    a = [inner] if random.random() < 0.25 else [*broadcasting(random, stack), rows, inner]
    b = [inner] if random.random() < 0.25 else [*broadcasting(random, stack), inner, columns]
    text = pick(random, ["{} @ {}", "np.matmul({}, {})", "np.dot({}, {})", "np.outer({}, {})"])
    if "dot" in text or "outer" in text:
        a, b = (shape if random.random() < 0.85 else [] for shape in (a, b))
    return text, [a, b]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("draw", [random_einsum, random_product])
def test_agrees_with_numpy(draw, seed):
    random = np.random.default_rng(seed)
    check(random, [draw(random) for _ in range(5)])


def test_more_operands_than_are_searched():
    random = np.random.default_rng(0)
    terms = ["".join(random.choice(list("abcdefg"), 2)) for _ in range(20)]
    arrays = [random.integers(1, 4, (2, 2)) for _ in terms]
    text = ",".join(terms) + "->ga"
    np.testing.assert_array_equal(tw.einsum(text, *arrays), np.einsum(text, *arrays), strict=True)


def test_a_number_is_not_weak():
    x = np.float32([1, 2])
    for name, first in [("dot", ()), ("outer", ()), ("einsum", (",i",))]:
        got, wanted = (getattr(module, name)(*first, 0.1, x) for module in (tw, np))
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_float16_is_summed_in_float32():
    x = np.ones(3000, np.float16)
    np.testing.assert_array_equal(tw.matmul(x, x), np.float16(3000), strict=True)


def test_einsum_refuses_what_is_not_a_string_of_labels():
    x = np.ones(2)
    with pytest.raises(TypeError, match="a string first"):
        tw.einsum(x, [0])
    with pytest.raises(ValueError, match="letters, and not '{'"):
        tw.tensorwise(lambda x: np.einsum("{}", x))
    with pytest.raises(ValueError, match="no operand has the label 'j'"):
        tw.einsum("i->j", x)
