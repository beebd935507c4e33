#!/usr/bin/env python3
"""Prints the peak memory of attention on one long member, beyond that of its arguments."""

import argparse

from comparison import environment
from comparison.memory import megabytes

PROGRAM = "einsum('hij,jhd->ihd', softmax(einsum('ihd,jhd->hij', q, k) / 8), v)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=16384, metavar="N")
    tokens = parser.parse_args().tokens
    environment.require("tensorwise")
    import numpy as np

    import tensorwise as tw

    random, shape = np.random.default_rng(0), (tokens, 12, 64)
    given = {name: tw.from_lengths(random.standard_normal(shape, "f"), [tokens]) for name in "qkv"}
    before = megabytes("VmRSS")
    result = tw.eval(PROGRAM, **given).values.nbytes / 1e6
    print(f"{megabytes('VmHWM') - before:.0f} MB, with compiling and a result of {result:.0f} MB")


if __name__ == "__main__":
    main()
