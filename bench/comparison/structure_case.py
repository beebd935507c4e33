"""What a peer is given in the structure suite."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from comparison.case import Array, first_difference, tolerances
from comparison.results import QUERY

BINS = 100
# With underflow first and overflow last.
COUNTS = BINS + 2
# Entries that may round to the next bin, as in bench/structure/query_contest.h.
MOVES_PER_EVENT = 2 / 1000
TOP_COUNT = 5


class Lists(NamedTuple):
    """Ragged values. The offsets count rows."""

    offsets: Array
    values: Array


@dataclass
class StructureCase:
    program: str
    # As bench/serve.h names them.
    arrays: dict[str, Array]
    device: str = "cpu"

    def lists(self, name: str) -> Lists:
        return Lists(self.arrays[f"{name}.offsets"], self.arrays[name])

    def disagreement(self, result: Array | Lists) -> str | None:
        """How a result differs from ours. A query's histograms come one after another."""
        expected = self.arrays["expected"]
        if isinstance(result, Lists):
            if not np.array_equal(result.offsets, self.arrays["expected.offsets"]):
                return "its lengths are not ours"
            result = result.values
        if result.size != expected.size:
            return f"it gives {result.size} values, not {expected.size}"
        if not self.program.startswith(QUERY):
            return first_difference(result.ravel(), expected.ravel(), self.allowance())

        surplus = (result.ravel() - expected).reshape(-1, COUNTS).cumsum(1)
        moves = np.abs(surplus).sum(1).max()
        allowed = round(MOVES_PER_EVENT * len(self.arrays["MET_pt"]))
        if moves <= allowed:
            return None
        return f"a histogram is {moves} moves to the next bin from ours; {allowed} are allowed"

    def allowance(self) -> Array | float:
        """For each value of the result."""
        if self.program in ("filter", "sort", "topk"):
            return 0
        expected = self.arrays["expected"]
        lengths = np.diff(self.lists("ids" if self.program == "embedding_bag" else "x").offsets)
        repeats = lengths if self.program == "cumsum" else expected[0].size
        sizes = np.abs(expected.ravel()) + (self.program != "chamfer")
        return sizes * np.repeat(tolerances(lengths), repeats)
