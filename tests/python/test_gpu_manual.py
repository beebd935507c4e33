"""The Python in the manual that needs a GPU."""

import manual
import pytest

PAGES = manual.examples("python", gpu=True)


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, stream, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual.run_python(page, PAGES[page], {"stream": stream})
