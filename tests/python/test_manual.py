"""The Python in the manual, and examples/search.py. tests/docs/manual.py says how it is marked."""

import doctest
import runpy
import sys

import bert
import huggingface_hub
import low_bit
import manual
import pytest

import tensorwise as tw

PAGES = manual.examples("python", gpu=False)
pytestmark = pytest.mark.usefixtures("one_thread_for_torch")


@pytest.fixture(autouse=True)
def tiny_models(tmp_path, monkeypatch):
    """They stand for those that an example downloads."""

    def download(name, allow_patterns):
        (folder := tmp_path / name).mkdir(parents=True)
        if name == "timm/resnet18.a1_in1k":
            low_bit.seeded_resnet(folder, (4, 4, 4, 4))
        else:
            assert name == "sentence-transformers/all-MiniLM-L6-v2"
            bert.write_bert(folder)
            bert.write_tokenizer(folder)
        assert all(any(map(file.match, allow_patterns)) for file in folder.iterdir())
        return str(folder)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page):
    manual.run_python(page, PAGES[page], {})


def test_so_does_the_packages_own():
    failed, attempted = doctest.testmod(tw)
    assert attempted and not failed


def test_a_search_finds_the_paragraph_that_is_its_query(tmp_path, monkeypatch, capsys):
    (tmp_path / "text").write_text("a hat\n\nthe tea\nis hot\n\n\nno wine\n")
    monkeypatch.setattr(sys, "argv", ["", "text", "the tea is hot", "no wine", "--top=1"])
    runpy.run_path(str(manual.ROOT / "examples/search.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[1::2] == [
        "  1.00  the tea is hot",
        "  1.00  no wine",
    ]
