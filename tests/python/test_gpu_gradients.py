"""A few random programs' gradients on a GPU."""

import pytest
import random_gradients

# Autograd looks for GPUs, and PyTorch refuses the emulator.
pytestmark = pytest.mark.filterwarnings("ignore:CUDA initialization")


@pytest.mark.parametrize("seed", range(1, 5))
def test_random_programs_agree_with_autograd(gpu, seed):
    random_gradients.check(seed, "cuda")
