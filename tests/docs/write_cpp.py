"""Writes the manual's C++ as tests, for cpp_test.cc to include: write_cpp.py FILE."""

import re
import sys
from pathlib import Path

import manual

STATUS = re.compile(r"^absl::Status(?:Or<.*?>)? (\w+) =", re.M)


def test_of(suite: str, page: str, blocks: list[manual.Block]) -> str:
    name = re.sub(r"\W", "_", Path(page).stem)
    text = f"TEST_F({suite}, {name}) {{\n"
    for block in blocks:
        text += f'#line {block.line} "{page}"\n{block.text}'
        text += "".join(f"ASSERT_TRUE(IsOk({name}));\n" for name in STATUS.findall(block.text))
    return text + "}\n"


def main(file: Path) -> None:
    text = ""
    for suite, gpu in ("Page", False), ("GpuPage", True):
        for page, blocks in manual.examples("cpp", gpu=gpu).items():
            if statements := [block for block in blocks if not manual.is_whole_program(block)]:
                text += test_of(suite, page, statements)
    file.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
