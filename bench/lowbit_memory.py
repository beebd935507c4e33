#!/usr/bin/env python3
"""Prints the peak memory of the lowbit suite's main case, beyond its input, output and weights."""

import argparse
import multiprocessing
from typing import Any

from comparison import environment
from comparison.lowbit_case import FILTERS, IMAGES, LAYOUTS, MODES
from comparison.memory import megabytes


def measure(mode: Any, layout: Any) -> str:
    import numpy as np

    import tensorwise as tw

    random, (images, channels, *sides) = np.random.default_rng(0), IMAGES
    shape = IMAGES if layout == "nchw" else (images, *sides, channels)
    weights, t = random.standard_normal(FILTERS, "f"), random.random(images, "f")
    layer = tw.nn.LowBitConv2d(weights, 0.5, mode, padding=1, layout=layout)
    # Images of one pixel compile the code and pack the weights.
    layer(np.ones([1 if extent in sides else extent for extent in shape], "f"), t)
    x = random.standard_normal(shape, "f")
    before = megabytes("VmRSS")
    y = layer(x, t)
    extra = megabytes("VmHWM") - before - y.nbytes / 1e6
    return f"{mode}/{layout}: {extra:.1f} MB, which is {extra * 1e6 / x.nbytes:.1%} of the input"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    environment.require("tensorwise")
    # Each has a process of its own, with no memory left in pools.
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        for mode in MODES:
            for layout in LAYOUTS:
                print(pool.apply(measure, (mode, layout)), flush=True)


if __name__ == "__main__":
    main()
