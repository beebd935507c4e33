"""The eight ADL benchmark queries: adl_test.py build/bin/tensorwise EVENTS [flags of eval].

The queries and their histograms lie beside the events. Without those, it exits with 77: skipped.
"""

import json
import subprocess
import sys
from pathlib import Path


def main(tool, events, *flags):
    folder = Path(events).parent
    if not Path(events).is_file() or not (folder / "histograms.json").is_file():
        print(f"skipped: there is no {events} with a histograms.json beside it")
        return 77
    wanted = json.loads((folder / "histograms.json").read_text())
    failed = False
    for query in (f"q{number}" for number in range(1, 9)):
        program = folder / "queries" / f"{query}.tw"
        words = [tool, "eval", "--program", program, "--from", events, "--json", *flags]
        done = subprocess.run(words, stdout=subprocess.PIPE, check=True, timeout=600)
        got = [result["value"] for result in json.loads(done.stdout)]
        if got != wanted[query]:
            failed = True
            print(f"{query} gave {got}, not {wanted[query]}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
