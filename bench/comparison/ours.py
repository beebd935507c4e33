"""Tensorwise's side of the comparison, which runs in tensorwise-bench; see bench/serve.h."""

import json
import math
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from comparison.case import Array
from comparison.results import COMPILE

CACHE_LINE = 64


class BenchError(Exception):
    pass


def read_line(stream: IO[bytes]) -> str:
    if not (line := stream.readline()):
        raise BenchError("tensorwise-bench stopped early")
    return line.decode().strip()


def read_arrays(stream: IO[bytes]) -> dict[str, Array]:
    arrays = {}
    while header := read_line(stream):
        name, dtype, *extents = header.split()
        shape = [int(extent) for extent in extents]
        data = stream.read(size := math.prod(shape) * np.dtype(dtype).itemsize)
        if len(data) < size:
            raise BenchError("tensorwise-bench stopped early")
        # The copy is on huge pages if NumPy can have them, and starts a cache line as ours does.
        memory = np.empty(size + CACHE_LINE, np.uint8)
        memory = memory[-memory.ctypes.data % CACHE_LINE :][:size]
        memory[:] = np.frombuffer(data, np.uint8)
        arrays[name] = memory.view(dtype).reshape(shape)
    return arrays


@dataclass
class Bench:
    path: Path
    suite: str
    threads: int
    device: str
    # None for the default of tensorwise-bench.
    events: Path | None

    def __post_init__(self) -> None:
        if not self.path.is_file():
            raise BenchError(f"{self.path} does not exist")

    def command(self, *options: str) -> list[str]:
        where = [f"--threads={self.threads}", f"--device={self.device}"]
        events = [f"--events={self.events}"] if self.events else []
        return [str(self.path.resolve()), f"--suite={self.suite}", *where, *events, *options]

    def output(self, *options: str) -> str:
        run = subprocess.run(self.command(*options), stdout=subprocess.PIPE, text=True)
        if run.returncode != 0:
            raise BenchError(f"tensorwise-bench {' '.join(options)} failed")
        return run.stdout

    def case_names(self, part: str) -> list[str]:
        """Of the compile times, a peer shares only that of `mse` on the CPU."""
        names = self.output("--list", f"--filter={part}").split()
        shared = [COMPILE + "mse"] if self.device == "cpu" else []
        return [name for name in names if not name.startswith(COMPILE) or name in shared]

    def seconds(self, name: str) -> dict[str, float]:
        """Measures a case in tensorwise-bench alone."""
        records = json.loads(self.output("--json", f"--filter={name}"))
        return {record["engine"]: record["seconds"] for record in records}

    @contextmanager
    def serve(self, name: str) -> Iterator[tuple[dict[str, Array], Callable[[], float]]]:
        """Gives a case's data, and a function that takes one sample of our time."""
        command = self.command(f"--serve={name}")
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            requests, answers = server.stdin, server.stdout
            assert requests and answers

            def sample() -> float:
                requests.write(b"\n")
                requests.flush()
                return float(read_line(answers))

            yield read_arrays(answers), sample
