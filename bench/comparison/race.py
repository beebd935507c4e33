"""Checking the peers on one case and timing them in turns with ours, as bench/timing.h does."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from comparison import torch_compile, torch_peers
from comparison.case import AnyCase, Case, Form, Peer, Skip
from comparison.ours import Bench, BenchError
from comparison.results import COMPILE, OURS, QUERY, format_seconds
from comparison.structure_case import StructureCase

BURST_SECONDS = 3e-3
# A call this long outlasts whatever was in the caches, and needs no untimed burst before it.
LONG_CALL_SECONDS = 0.05
# An engine stops taking turns once it has used this much of a case's time.
TURNS_SECONDS = 0.6
MAX_ROUNDS = 9
# Idle threads spin for a while, and would slow whichever engine came next.
PAUSE_SECONDS = 0.01


@dataclass
class Outcome:
    samples: dict[str, list[float]] = field(default_factory=dict)
    # Why an engine has no samples.
    notes: dict[str, str] = field(default_factory=dict)
    # Whether an engine gave a wrong result, or raised.
    failed: bool = False

    def medians(self) -> dict[str, float]:
        return {engine: statistics.median(samples) for engine, samples in self.samples.items()}

    def lines(self) -> Iterator[str]:
        for engine, samples in self.samples.items():
            low, median, high = np.percentile(samples, [25, 50, 75])
            spread = f" ±{(high - low) / 2 / median:.0%} of {len(samples)}" if samples[1:] else ""
            yield f"{engine:<22}{format_seconds(median):>9}{spread}"
        for engine, note in self.notes.items():
            yield f"{engine:<21} {note}"


class Disagreement(Exception):
    pass


def core_peers(device: str) -> dict[str, Peer[Case]]:
    peers: dict[str, Peer[Case]] = {
        "torch_loop": torch_peers.loop,
        "torch_jagged": torch_peers.jagged,
        "torch_jagged_compiled": torch_peers.jagged_compiled,
        "torch_segment_reduce": torch_peers.segment_reduce,
    }
    if device != "cpu":
        if not torch_peers.has_gpu():
            raise BenchError("PyTorch finds no GPU")
        return peers
    # A machine with a GPU need not have these.
    from comparison import awkward_peer, numba_peer, numpy_peer, polars_peer

    return peers | {
        "numpy_reduceat": numpy_peer.reduceat,
        "awkward": awkward_peer.jagged,
        "polars": polars_peer.columns,
        "numba": numba_peer.parallel_loops,
    }


def structure_peers(program: str) -> dict[str, Peer[StructureCase]]:
    from comparison import awkward_queries, numba_lists, numba_queries, polars_peer

    if program.startswith(QUERY):
        return {"awkward": awkward_queries.in_chunks, "numba": numba_queries.parallel_loops}
    peers: dict[str, Peer[StructureCase]] = {"numba": numba_lists.parallel_loops}
    if program == "embedding_bag":
        peers["torch_embedding_bag"] = torch_peers.embedding_bag
    elif program != "chamfer":
        peers["polars"] = polars_peer.list_functions
    return peers


def enter(peer: Peer[AnyCase], case: AnyCase) -> tuple[Callable[[], float], list[float]]:
    """Checks and warms a peer's forms. Gives a sampler of the fastest, and any samples so far."""

    def burst(form: Form, calls: int) -> float:
        """Seconds a call."""
        with torch_peers.clock(case.device) as seconds:
            for _ in range(calls):
                form.call()
        return seconds[0] / calls

    forms = peer(case)
    times = []
    for form in forms:
        if difference := case.disagreement(form.values(form.call())):
            raise Disagreement(difference)
        times.append(burst(form, 1))
        if times[-1] < LONG_CALL_SECONDS:
            times[-1] = min(burst(form, 1) for _ in range(3))
    seconds = min(times)
    fastest = forms[times.index(seconds)]
    if seconds >= LONG_CALL_SECONDS:
        return lambda: burst(fastest, 1), [seconds]

    def sample() -> float:
        calls = math.ceil(BURST_SECONDS / seconds)
        burst(fastest, calls)
        return burst(fastest, calls)

    return sample, []


def take_turns(
    samplers: dict[str, Callable[[], float]], samples: dict[str, list[float]], least_rounds: int
) -> None:
    for turn in range(MAX_ROUNDS):
        for engine, sample in samplers.items():
            if turn < least_rounds or sum(samples[engine]) < TURNS_SECONDS:
                time.sleep(PAUSE_SECONDS)
                samples[engine].append(sample())


def race(
    case: AnyCase,
    peers: dict[str, Peer[AnyCase]],
    sample_ours: Callable[[], float],
    least_rounds: int = 0,
) -> Outcome:
    outcome = Outcome(samples={OURS: []})
    samplers = {OURS: sample_ours}
    for engine, peer in peers.items():
        try:
            samplers[engine], outcome.samples[engine] = enter(peer, case)
        except Skip as reason:
            outcome.notes[engine] = f"skipped: {reason}"
        except Disagreement as difference:
            outcome.notes[engine] = f"WRONG: {difference}"
            outcome.failed = True
        except Exception as error:
            # The other peers and cases are still worth having.
            outcome.notes[engine] = f"FAILED: {error!r}"
            outcome.failed = True

    take_turns(samplers, outcome.samples, least_rounds)
    return outcome


def measure(bench: Bench, name: str) -> Outcome:
    if name.startswith(COMPILE):
        seconds = {**bench.seconds(name), "torch_compile": torch_compile.in_fresh_process()}
        return Outcome(samples={engine: [time] for engine, time in seconds.items()})

    # A collection would charge one peer for walking another's million tensors.
    gc.collect()
    gc.disable()
    try:
        # An empty member's mean is 0 / 0.
        with bench.serve(name) as (arrays, sample_ours), np.errstate(all="ignore"):
            if bench.suite == "structure":
                return race(StructureCase(name, arrays), structure_peers(name), sample_ours)
            return race(Case.of(name, arrays, bench.device), core_peers(bench.device), sample_ours)
    finally:
        gc.enable()
