"""Fixtures that several files ask for."""

import pytest


@pytest.fixture(scope="module")
def one_thread_for_torch():
    """Its threads spin, so beside other tests it takes a hundred times as long."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
