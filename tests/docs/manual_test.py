"""Checks the manual's links, and runs its commands and programs. manual.py says how to mark them.

manual_test.py build/bin/tensorwise [TEST]...
"""

import doctest
import json
import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import manual
from manual import ROOT

# It goes on after a line that ends in a backslash or inside quotes. The rest is its output.
COMMAND = re.compile(r"\$ ((?:'[^']*'|\\\n|[^'\n])*)\n((?:(?!\$ ).*\n)*)")
INLINE_CODE = re.compile(r"`[^`]*`")
SOURCE_PATH = re.compile(
    r"(?<![\w/.-])(?:nested|ops|jit|cuda|nn|python|cli|bench|examples|scripts|tests|cmake)/[\w/.-]*"
)
ON_GPU = os.environ.get("TENSORWISE_TEST_DEVICE") == "cuda"


def anchors(text):
    """As GitHub makes them."""
    found = set()
    for heading in re.findall(r"^#+ (.*)", manual.prose(text), re.M):
        anchor = first = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            anchor = f"{first}-{(repeats := repeats + 1)}"
        found.add(anchor)
    return found


def untested_examples(text):
    for indented in re.findall(r"\n\n(?: {4}|\t) *(\S.*)", manual.prose(text)):
        yield f"an indented block needs a fence that names its kind: {indented}"
    if re.search("```|~~~", manual.prose(text)):
        yield "a fence is not closed, or is not three marks on a line of its own"
    programs = [file.read_text() for file in ROOT.glob("examples/*.cc")]
    for block in manual.blocks(text):
        if block.kind not in manual.KINDS:
            yield f"line {block.line}: a block's kind is one of {', '.join(manual.KINDS)}"
        if block.kind == "sh" and re.search(r"^(build/bin/)?tensorwise ", block.text, re.M):
            yield f"line {block.line}: the command goes in a console block"
        if block.kind == "console" and COMMAND.sub("", block.text):
            yield f"line {block.line}: some text belongs to no command"
        if manual.is_whole_program(block) and block.text not in programs:
            yield f"line {block.line}: a whole program must be a file of examples/"


def broken_references(page, text):
    prose = manual.prose(text)
    for link in re.findall(r"\]\((?!\w+:)([^)]*)\)", INLINE_CODE.sub("", prose)):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        if not target.exists():
            yield f"{link}: there is no such file"
        elif anchor and anchor not in anchors(target.read_text(encoding="utf-8")):
            yield f"{link}: there is no such heading"
    commands = [block.text for block in manual.blocks(text) if block.kind == "sh"]
    for path in SOURCE_PATH.findall(" ".join(INLINE_CODE.findall(prose) + commands)):
        if not (ROOT / path).exists():
            yield f"{path}: there is no such file"


def filled(shape, length):
    """Nested lists of floats, with `length` for each `*`."""
    if not shape:
        return math.sqrt(length)
    return [filled(shape[1:], length)] * (length if shape[0] == "*" else int(shape[0]))


class Pages(unittest.TestCase):
    def test_every_example_is_of_a_kind_that_is_tested(self):
        for page in manual.pages():
            with self.subTest(page):
                self.assertEqual(list(untested_examples(manual.read(page))), [])

    def test_links_and_paths_lead_somewhere(self):
        for page in manual.pages():
            with self.subTest(page):
                self.assertEqual(list(broken_references(page, manual.read(page))), [])

    def test_each_kind_of_mistake_is_found(self):
        for text in [
            "Like this:\n\n    tw.eval('x')\n",
            "```\ntw.eval('x')\n```",
            "```python\ntw.eval('x')\n",
            "```py\ntw.eval('x')\n```",
            "```sh\ntensorwise eval 1\n```",
            "```console\ntensorwise eval 1\n```",
            "```cpp\nint main() {}\n```",
            "[a](absent.md)",
            "[a](#absent)",
            "[a](cli.md#absent)",
            "`ops/absent.h`",
            "```sh\nscripts/absent\n```",
        ]:
            found = [*untested_examples(text), *broken_references("docs/api.md", text)]
            self.assertEqual(len(found), 1, text)


class Examples(unittest.TestCase):
    def new_folder(self):
        """It has the command where the repository's root does."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        Path(folder.name, "build").mkdir()
        Path(folder.name, "build/bin").symlink_to(TOOL.parent)
        return Path(folder.name)

    def check(self, command, wanted, folder):
        ran = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=folder,
            env={**os.environ, "PATH": f"{TOOL.parent}{os.pathsep}{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        report = f"\n$ {command}\n{ran.stdout}and the page has\n{wanted}"
        self.assertEqual(ran.returncode != 0, wanted.startswith("tensorwise: "), report)
        matches = doctest.OutputChecker().check_output(wanted, ran.stdout, doctest.ELLIPSIS)
        self.assertTrue(matches, report)

    def test_commands_print_what_the_page_shows(self):
        examples = manual.examples("console", gpu=ON_GPU)
        self.assertTrue(examples)
        for page, blocks in examples.items():
            folder = self.new_folder()
            for command, wanted in COMMAND.findall("".join(block.text for block in blocks)):
                with self.subTest(page):
                    self.check(command, wanted, folder)

    def test_programs_run(self):
        for page, blocks in manual.examples("tensorwise", gpu=ON_GPU).items():
            for block in blocks:
                folder, command = self.new_folder(), ["tensorwise", "eval", block.text]
                for name, extents in re.findall(r"(\w+)\[(.*?)\]", " ".join(block.words)):
                    shape = extents.split(",") if extents else []
                    members = [filled(shape, length) for length in (4, 5)]
                    is_nested = "*" in shape
                    data = members if is_nested else members[0]
                    (folder / f"{name}.json").write_text(json.dumps(data))
                    command += ["--shared"] * (not is_nested) + [f"{name}={name}.json"]
                with self.subTest(f"{page}:{block.line}"):
                    self.check(shlex.join(command), "...", folder)


if __name__ == "__main__":
    TOOL = Path(sys.argv.pop(1)).resolve()
    unittest.main()
