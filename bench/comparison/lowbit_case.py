"""The main case of the lowbit suite, which has a padding of 1."""

from typing import Final, Literal

IMAGES = 16, 256, 112, 112
FILTERS = 512, 256, 3, 3
MODES: Final = "tnn", "tbn", "btn", "bnn"
LAYOUTS: tuple[Literal["nchw", "nhwc"], ...] = "nchw", "nhwc"
