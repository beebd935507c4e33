"""The manual's pages, and the examples in them.

Every code block is fenced, and the fence's first word says how it is tested.

    python      By tests/python/test_manual.py. A page's blocks are one program.
    cpp         By cpp_test.cc. A page's blocks are the statements of one test. One that has a
                `main` is instead a file of examples/.
    console     By manual_test.py. A command follows `$ `, and its output follows that, with `...`
                for any text. A page's commands run in one folder.
    tensorwise  By manual_test.py, on arguments whose shapes follow the word: `x[*,3] w[3] t[]`.
                One that has a `*` is nested.
    sh          Not run: it installs, builds, tests or benchmarks.
    text        Not run: it is output or a diagram.

Blocks with the further word `gpu` run apart from their page's others, on the emulator.
"""

import dataclasses
import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KINDS = ("python", "cpp", "console", "tensorwise", "sh", "text")

_FENCED = re.compile(r"^ *(```|~~~)([^\n]*)\n(.*?)^ *\1$", re.M | re.S)


@dataclasses.dataclass(frozen=True)
class Block:
    kind: str
    # The fence's other words.
    words: list[str]
    # Of the first line of `text`, from 1.
    line: int
    text: str


def pages() -> list[str]:
    found = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    return sorted(path.relative_to(ROOT).as_posix() for path in found)


def read(page: str) -> str:
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(text: str) -> list[Block]:
    found = []
    for match in _FENCED.finditer(text):
        kind, *words = match[2].split() or [""]
        line = text.count("\n", 0, match.start(3)) + 1
        found.append(Block(kind, words, line, textwrap.dedent(match[3])))
    return found


def prose(text: str) -> str:
    """With blank lines in place of the blocks."""
    return _FENCED.sub(lambda match: "\n" * match[0].count("\n"), text)


def examples(kind: str, *, gpu: bool) -> dict[str, list[Block]]:
    """By page, for those that have any."""
    found: dict[str, list[Block]] = {}
    for page in pages():
        for block in blocks(read(page)):
            if block.kind == kind and ("gpu" in block.words) == gpu:
                found.setdefault(page, []).append(block)
    return found


def is_whole_program(block: Block) -> bool:
    return block.kind == "cpp" and "int main(" in block.text


def run_python(page: str, program: list[Block], names: dict[str, object]) -> None:
    """A traceback gives the lines of the page."""
    for block in program:
        exec(compile("\n" * (block.line - 1) + block.text, ROOT / page, "exec"), names)
