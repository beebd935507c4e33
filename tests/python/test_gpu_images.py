"""Convolution, pooling and low-bit products on a GPU."""

import images
import pytest

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize(
    ("shape", "mode"), list(zip(images.SHAPES, ["tnn", "tbn", "bnn", "btn", "tnn"], strict=True))
)
def test_listed_convolutions_are_exact(shape, mode):
    images.check_convolution(shape, mode, "cuda", last=shape[0] % 64 == 0, bound=shape[0] > 200)


@pytest.mark.parametrize("seed", range(5))
def test_random_convolutions_are_exact(seed):
    images.check_random_convolution(seed, "cuda")


def test_quantised_products_are_exact():
    images.check_products("btn", "cuda", images.PRODUCTS[::4])


def test_pooling():
    images.check_pooling(2, "cuda")
