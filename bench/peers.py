#!/usr/bin/env python3
"""Times tensorwise against PyTorch, NumPy, Awkward, Polars and Numba, on one suite.

Peers that cannot be imported are first installed into a virtual environment under build/.
"""

import argparse
import os
import sys
from pathlib import Path

from comparison import environment, results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=["core", "structure"], default="core")
    parser.add_argument("--filter", default="", metavar="TEXT", help="part of a case's name")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cpu", help="on a GPU, PyTorch is the peer"
    )
    parser.add_argument(
        "--events", type=Path, metavar="FILE", help="for the ADL queries, as in tensorwise-bench"
    )
    parser.add_argument("--json", action="store_true", help="print records rather than a table")
    parser.add_argument(
        "--bench", type=Path, metavar="FILE", help="tensorwise-bench (default: build it)"
    )
    arguments = parser.parse_args()
    if arguments.threads < 1:
        parser.error("--threads takes a number from 1 up")
    if arguments.device == "cuda" and arguments.suite != "core":
        parser.error(f"on a GPU, only the core suite has peers, not {arguments.suite}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    environment.require("numpy", "torch")
    if arguments.device == "cpu":
        environment.require("awkward", "numba", "polars")
    environment.use_threads(arguments.threads)
    # These import the peers, which must be installed and must find their thread counts set.
    from comparison.ours import Bench, BenchError
    from comparison.race import measure

    records: list[results.Record] = []
    failed = False
    try:
        path = arguments.bench or environment.build_bench()
        bench = Bench(path, arguments.suite, arguments.threads, arguments.device, arguments.events)
        for name in bench.case_names(arguments.filter):
            print(name, file=sys.stderr)
            outcome = measure(bench, name)
            failed |= outcome.failed
            for line in outcome.lines():
                print(f"  {line}", file=sys.stderr)
            records += [
                results.Record(suite=arguments.suite, case=name, engine=engine, seconds=seconds)
                for engine, seconds in outcome.medians().items()
            ]
    except BenchError as error:
        print(f"peers.py: {error}", file=sys.stderr)
        return 1

    print(results.to_json(records) if arguments.json else results.report(records))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
