"""The structure suite's list programs in hand-written Numba, in the manner of numba_peer.py."""

from collections.abc import Callable

import numba
import numpy as np

from comparison.case import Array, Form
from comparison.numba_peer import kernel
from comparison.structure_case import TOP_COUNT, Lists, StructureCase

HIGHEST = np.finfo(np.float32).max


@kernel
def embedding_bag(offsets: Array, ids: Array, table: Array, result: Array) -> None:
    for m in numba.prange(len(offsets) - 1):
        out = result[m]
        for i in range(len(out)):
            out[i] = 0
        for index in ids[offsets[m] : offsets[m + 1]]:
            row = table[index]
            for i in range(len(out)):
                out[i] += row[i]


@kernel
def chamfer(x_offsets: Array, x: Array, y_offsets: Array, y: Array, result: Array) -> None:
    for m in numba.prange(len(result)):
        a = x[x_offsets[m] : x_offsets[m + 1]]
        b = y[y_offsets[m] : y_offsets[m + 1]].T.copy()
        # Floats that are not negative are in the order of their bits, and Numba vectorises the
        # minimum of integers.
        nearest_a = np.full(b.shape[1], HIGHEST).view(np.int32)
        nearest_b = np.full(len(a), HIGHEST).view(np.int32)
        for i in range(len(a)):
            a0, a1, a2, least = a[i, 0], a[i, 1], a[i, 2], nearest_b[i]
            for j in range(len(nearest_a)):
                d0, d1, d2 = a0 - b[0, j], a1 - b[1, j], a2 - b[2, j]
                distance = np.float32(d0 * d0 + d1 * d1 + d2 * d2).view(np.int32)
                least = min(least, distance)
                nearest_a[j] = min(nearest_a[j], distance)
            nearest_b[i] = least
        result[m] = nearest_a.view(np.float32).mean() + nearest_b.view(np.float32).mean()


@kernel
def cumsum(offsets: Array, x: Array, result: Array) -> None:
    for m in numba.prange(len(offsets) - 1):
        a, out = x[offsets[m] : offsets[m + 1]], result[offsets[m] : offsets[m + 1]]
        total = np.float32(0)
        for i in range(len(a)):
            total += a[i]
            out[i] = total


@kernel
def sort(offsets: Array, x: Array, result: Array) -> None:
    """By insertion, which on such short lists is faster than Numba's own sort."""
    for m in numba.prange(len(offsets) - 1):
        a, out = x[offsets[m] : offsets[m + 1]], result[offsets[m] : offsets[m + 1]]
        for i in range(len(a)):
            value, place = a[i], i
            while place > 0 and out[place - 1] > value:
                out[place] = out[place - 1]
                place -= 1
            out[place] = value


@kernel
def keep_positive(offsets: Array, x: Array, ends: Array, result: Array) -> None:
    for m in numba.prange(len(offsets) - 1):
        a = x[offsets[m] : offsets[m + 1]]
        count = 0
        for i in range(len(a)):
            count += a[i] > np.float32(0)
        ends[m + 1] = count
    for m in range(len(offsets) - 1):
        ends[m + 1] += ends[m]
    for m in numba.prange(len(offsets) - 1):
        a, out = x[offsets[m] : offsets[m + 1]], result[ends[m] : ends[m + 1]]
        read = kept = np.uint64(0)
        while kept < np.uint64(len(out)):
            out[kept] = value = a[read]
            kept += np.uint64(value > np.float32(0))
            read += np.uint64(1)


@kernel
def keep_largest(offsets: Array, x: Array, ends: Array, result: Array) -> None:
    for m in range(len(offsets) - 1):
        ends[m + 1] = ends[m] + min(offsets[m + 1] - offsets[m], TOP_COUNT)
    for m in numba.prange(len(offsets) - 1):
        a, out = x[offsets[m] : offsets[m + 1]], result[ends[m] : ends[m + 1]]
        for i in range(len(a)):
            value, place = a[i], min(i, TOP_COUNT - 1)
            if i >= TOP_COUNT and value <= out[place]:
                continue
            while place > 0 and out[place - 1] < value:
                out[place] = out[place - 1]
                place -= 1
            out[place] = value


@kernel
def keep_largest_in_registers(offsets: Array, x: Array, ends: Array, result: Array) -> None:
    """Each value sinks through the five largest so far, with no branch."""
    for m in range(len(offsets) - 1):
        ends[m + 1] = ends[m] + min(offsets[m + 1] - offsets[m], TOP_COUNT)
    for m in numba.prange(len(offsets) - 1):
        a, out = x[offsets[m] : offsets[m + 1]], result[ends[m] : ends[m + 1]]
        p = q = r = s = t = -HIGHEST
        for i in range(len(a)):
            p, value = max(p, a[i]), min(p, a[i])
            q, value = max(q, value), min(q, value)
            r, value = max(r, value), min(r, value)
            s, value = max(s, value), min(s, value)
            t = max(t, value)
        largest = (p, q, r, s, t)
        for i in range(len(out)):
            out[i] = largest[i]


def parallel_loops(case: StructureCase) -> list[Form]:
    if case.program in ("filter", "topk"):
        x = case.lists("x")
        ways = {"filter": [keep_positive], "topk": [keep_largest, keep_largest_in_registers]}

        def form(keep: Callable[..., None]) -> Form:
            ends, values = np.zeros_like(x.offsets), np.zeros_like(x.values)
            return Form(lambda: keep(*x, ends, values), lambda _: Lists(ends, values[: ends[-1]]))

        return [form(keep) for keep in ways[case.program]]

    result = np.zeros_like(case.arrays["expected"])
    programs: dict[str, Callable[[], None]] = {
        "embedding_bag": lambda: embedding_bag(*case.lists("ids"), case.arrays["E"], result),
        "chamfer": lambda: chamfer(*case.lists("x"), *case.lists("y"), result),
        "cumsum": lambda: cumsum(*case.lists("x"), result),
        "sort": lambda: sort(*case.lists("x"), result),
    }
    return [Form(programs[case.program], lambda _: result)]
