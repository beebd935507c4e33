"""Runs the cookbook's examples: cookbook_test.py build/bin/tensorwise docs/cookbook.md.

In a `console` block, a command starts with `$ ` and goes on after a line that ends in a backslash
or inside quotes. The lines up to the next command are its output. All run in one folder.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

COMMAND = re.compile(r"\$ ((?:'[^']*'|\\\n|[^'\n])*)\n((?:(?!\$ ).*\n)*)")


def main(tool, page):
    blocks = re.findall(r"^```console\n(.*?)^```", Path(page).read_text(), re.M | re.S)
    path = f"{Path(tool).resolve().parent}{os.pathsep}{os.environ['PATH']}"
    failed = not blocks
    with tempfile.TemporaryDirectory() as folder:
        for block in blocks:
            if COMMAND.sub("", block):
                failed = True
                print(f"this block has text that belongs to no command:\n{block}")
            for command, wanted in COMMAND.findall(block):
                got = subprocess.run(
                    ["bash", "-c", command],
                    cwd=folder,
                    env={**os.environ, "PATH": path},
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                    timeout=120,
                ).stdout
                if got != wanted:
                    failed = True
                    print(f"$ {command}\n{got}but the page has\n{wanted}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
