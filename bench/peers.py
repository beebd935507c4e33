#!/usr/bin/env python3
"""Times tensorwise against PyTorch, NumPy, Awkward, Polars, Numba and others, on one suite.

If a peer cannot be imported, it runs in the environment that scripts/build-python makes.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from comparison import environment, results

if TYPE_CHECKING:
    from comparison.race import Outcome

# The suites that call the Python package, with what they import besides it and PyTorch.
IN_PROCESS = {
    "python": [],
    "tucker": ["tensorly", "tltorch", "opt_einsum"],
    "encoder": ["transformers", "onnx", "onnxruntime"],
    "gradient": [],
    "lowbit": ["huggingface_hub", "safetensors"],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=["core", "structure", *IN_PROCESS], default="core")
    parser.add_argument("--filter", default="", metavar="TEXT", help="part of a case's name")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cpu", help="on a GPU, PyTorch is the peer"
    )
    parser.add_argument(
        "--events", type=Path, metavar="FILE", help="for the ADL queries, as in tensorwise-bench"
    )
    parser.add_argument("--text", type=Path, metavar="FILE", help="paragraphs for encoder's minilm")
    parser.add_argument("--json", action="store_true", help="print records rather than a table")
    parser.add_argument(
        "--bench", type=Path, metavar="FILE", help="tensorwise-bench (default: build it)"
    )
    arguments = parser.parse_args()
    if arguments.threads < 1:
        parser.error("--threads takes a number from 1 up")
    if arguments.text and not arguments.text.is_file():
        parser.error(f"--text: {arguments.text} is not a file")
    if arguments.device == "cuda" and arguments.suite not in ("core", "gradient"):
        parser.error(f"on a GPU, only core and gradient have peers, not {arguments.suite}")
    return arguments


def measure_suite(arguments: argparse.Namespace) -> Iterator[tuple[str, "Outcome"]]:
    if arguments.suite == "python":
        from comparison import python_suite

        yield from python_suite.measure(arguments.filter, arguments.threads)
        return
    if arguments.suite == "tucker":
        from comparison import tucker_suite

        yield from tucker_suite.measure(arguments.filter, arguments.threads)
        return
    if arguments.suite == "encoder":
        from comparison import encoder_suite

        yield from encoder_suite.measure(arguments.filter, arguments.threads, arguments.text)
        return
    if arguments.suite == "gradient":
        from comparison import gradient_suite

        yield from gradient_suite.measure(arguments.filter, arguments.threads, arguments.device)
        return
    if arguments.suite == "lowbit":
        from comparison import lowbit_suite

        yield from lowbit_suite.measure(arguments.filter, arguments.threads)
        return
    from comparison.ours import Bench
    from comparison.race import measure

    path = arguments.bench or environment.build_bench()
    bench = Bench(path, arguments.suite, arguments.threads, arguments.device, arguments.events)
    for name in bench.case_names(arguments.filter):
        yield name, measure(bench, name)


def main() -> int:
    arguments = parse_arguments()
    if arguments.suite in IN_PROCESS:
        environment.require("tensorwise", "torch", *IN_PROCESS[arguments.suite])
    elif arguments.device == "cpu":
        environment.require("numpy", "torch", "awkward", "numba", "polars")
    else:
        environment.require("numpy", "torch")
    environment.use_threads(arguments.threads)
    # This imports the peers, which must be installed and must find their thread counts set.
    from comparison.ours import BenchError

    records: list[results.Record] = []
    failed = False
    try:
        for name, outcome in measure_suite(arguments):
            print(name, file=sys.stderr)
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
