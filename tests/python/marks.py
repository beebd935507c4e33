"""Marks that several files use."""

import os

import pytest

full_size = pytest.mark.skipif(
    not os.environ.get("TENSORWISE_TEST_MODELS"), reason="set TENSORWISE_TEST_MODELS=1"
)
