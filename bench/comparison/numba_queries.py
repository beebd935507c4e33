"""The ADL queries in hand-written Numba, by the same steps as bench/baselines/queries.cc.

Each function adds a part of the events to histograms of that part's own, and parts run in parallel.
Indices are unsigned or run from 0, which lets Numba drop its test for negative ones.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy import float32, uint64

from comparison.case import Array, Form
from comparison.numba_peer import helper, kernel
from comparison.structure_case import BINS, COUNTS, StructureCase

serial = numba.njit(fastmath=True, error_model="numpy")

# As in bench/baselines/queries.h.
MOST_PARTICLES = 128
# Keeps the counts of different parts in different cache lines.
ROW_WIDTH = 256
ONE = uint64(1)
HIGHEST = np.finfo(float32).max

FourVector = tuple[Any, Any, Any, Any]


class Particles(NamedTuple):
    offsets: Array
    pt: Array
    eta: Array
    phi: Array
    mass: Array
    # A jet's b-tag, or a lepton's charge.
    tag: Array


class Missing(NamedTuple):
    pt: Array
    phi: Array


class Events(NamedTuple):
    missing: Missing
    jets: Particles
    muons: Particles
    electrons: Particles


@serial
def bin_of(value: Any, low: float, high: float) -> Any:
    place = (value - float32(low)) * float32(BINS / (high - low)) + float32(1)
    return np.uint32(min(max(place, float32(0)), float32(COUNTS - 1)))


@helper
def four_vector(particles: Particles, i: Any) -> FourVector:
    pt, phi, mass = particles.pt[i], particles.phi[i], particles.mass[i]
    growth = np.exp(particles.eta[i])
    z = pt * (growth - float32(1) / growth) * float32(0.5)
    return pt * np.cos(phi), pt * np.sin(phi), z, np.sqrt(pt * pt + z * z + mass * mass)


@helper
def store(vectors: Array, i: Any, vector: FourVector) -> None:
    vectors[i, 0], vectors[i, 1], vectors[i, 2], vectors[i, 3] = vector


@helper
def load(vectors: Array, i: Any) -> FourVector:
    return vectors[i, 0], vectors[i, 1], vectors[i, 2], vectors[i, 3]


@serial
def add(a: FourVector, b: FourVector) -> FourVector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


@serial
def squared_mass(v: FourVector) -> Any:
    return max(v[3] * v[3] - v[0] * v[0] - v[1] * v[1] - v[2] * v[2], float32(0))


@serial
def adl_q1(events: Events, begin: Any, end: Any, counts: Array) -> None:
    pt = events.missing.pt
    for e in range(begin, end):
        counts[bin_of(pt[e], 0, 2000)] += 1


@serial
def adl_q2(events: Events, begin: Any, end: Any, counts: Array) -> None:
    jets = events.jets
    for i in range(jets.offsets[begin], jets.offsets[end]):
        counts[bin_of(jets.pt[i], 15, 60)] += 1


@serial
def adl_q3(events: Events, begin: Any, end: Any, counts: Array) -> None:
    jets = events.jets
    for i in range(jets.offsets[begin], jets.offsets[end]):
        counts[bin_of(jets.pt[i], 15, 60)] += abs(jets.eta[i]) < float32(1)


@serial
def adl_q4(events: Events, begin: Any, end: Any, counts: Array) -> None:
    missing, jets = events.missing, events.jets
    for e in range(begin, end):
        first, last = jets.offsets[e], jets.offsets[e + ONE]
        if last - first < 2:
            continue
        hard = 0
        for i in range(first, last):
            hard += jets.pt[i] > float32(40)
            if hard == 2:
                counts[bin_of(missing.pt[e], 0, 2000)] += 1
                break


@serial
def adl_q5(events: Events, begin: Any, end: Any, counts: Array) -> None:
    missing, muons = events.missing, events.muons
    vectors = np.empty((MOST_PARTICLES, 4), float32)
    for e in range(begin, end):
        first = muons.offsets[e]
        n = muons.offsets[e + ONE] - first
        if n < 2:
            continue
        found = False
        for j in range(n):
            vector = four_vector(muons, first + j)
            store(vectors, j, vector)
            for i in range(j):
                if muons.tag[first + i] != muons.tag[first + j]:
                    squared = squared_mass(add(load(vectors, i), vector))
                    found |= float32(60 * 60) < squared < float32(120 * 120)
            if found:
                counts[bin_of(missing.pt[e], 0, 2000)] += 1
                break


@serial
def adl_q6(events: Events, begin: Any, end: Any, counts: Array) -> None:
    jets = events.jets
    vectors = np.empty((MOST_PARTICLES, 4), float32)
    for e in range(begin, end):
        first = jets.offsets[e]
        n = jets.offsets[e + ONE] - first
        if n < 3:
            continue
        for i in range(n):
            store(vectors, i, four_vector(jets, first + i))
        least, a, b, c = HIGHEST, n, n, n
        for i in range(n):
            for j in range(i + ONE, n):
                pair = add(load(vectors, i), load(vectors, j))
                for k in range(j + ONE, n):
                    mass = np.sqrt(squared_mass(add(pair, load(vectors, k))))
                    distance = abs(mass - float32(172.5))
                    if distance < least:
                        least, a, b, c = distance, i, j, k
        x, y, _, _ = add(add(load(vectors, a), load(vectors, b)), load(vectors, c))
        btag = max(jets.tag[first + a], jets.tag[first + b], jets.tag[first + c])
        counts[bin_of(np.sqrt(x * x + y * y), 15, 40)] += 1
        counts[COUNTS + bin_of(btag, 0, 1)] += 1


@helper
def is_near_lepton(eta: Any, phi: Any, leptons: Particles, e: Any) -> bool:
    near = False
    for i in range(leptons.offsets[e], leptons.offsets[e + ONE]):
        if leptons.pt[i] > float32(10):
            along, turn = eta - leptons.eta[i], abs(phi - leptons.phi[i])
            around = min(turn, float32(2 * np.pi) - turn)
            if along * along + around * around < float32(0.4 * 0.4):
                near = True
                break
    return near


@serial
def adl_q7(events: Events, begin: Any, end: Any, counts: Array) -> None:
    _, jets, muons, electrons = events
    for e in range(begin, end):
        total = float32(0)
        for i in range(jets.offsets[e], jets.offsets[e + ONE]):
            if jets.pt[i] <= float32(30) or is_near_lepton(jets.eta[i], jets.phi[i], muons, e):
                continue
            if not is_near_lepton(jets.eta[i], jets.phi[i], electrons, e):
                total += jets.pt[i]
        if total > 0:
            counts[bin_of(total, 15, 200)] += 1


@helper
def gather(particles: Particles, e: Any, flavour: int, leptons: Array, n: Any) -> Any:
    """Appends rows of a four-vector, pt, phi and kind to the `n` there, and gives their number."""
    first = particles.offsets[e]
    count = particles.offsets[e + ONE] - first
    for i in range(count):
        store(leptons, n + i, four_vector(particles, first + i))
        leptons[n + i, 4], leptons[n + i, 5] = particles.pt[first + i], particles.phi[first + i]
        leptons[n + i, 6] = flavour * particles.tag[first + i]
    return n + count


@serial
def adl_q8(events: Events, begin: Any, end: Any, counts: Array) -> None:
    missing, _, muons, electrons = events
    leptons = np.empty((2 * MOST_PARTICLES, 8), float32)
    for e in range(begin, end):
        n = muons.offsets[e + ONE] - muons.offsets[e]
        if n + electrons.offsets[e + ONE] - electrons.offsets[e] < 3:
            continue
        n = gather(electrons, e, 11, leptons, gather(muons, e, 13, leptons, uint64(0)))
        least, a, b = HIGHEST, n, n
        for i in range(n):
            for j in range(i + ONE, n):
                if leptons[i, 6] == -leptons[j, 6]:
                    mass = np.sqrt(squared_mass(add(load(leptons, i), load(leptons, j))))
                    distance = abs(mass - float32(91.2))
                    if distance < least:
                        least, a, b = distance, i, j
        if a == n:
            continue
        pt, phi = float32(-1), float32(0)
        for i in range(n):
            if i != a and i != b and leptons[i, 4] > pt:
                pt, phi = leptons[i, 4], leptons[i, 5]
        opening = float32(1) - np.cos(missing.phi[e] - phi)
        counts[bin_of(np.sqrt(float32(2) * pt * missing.pt[e] * opening), 15, 250)] += 1


def parallel_loops(case: StructureCase) -> list[Form]:
    queries = (adl_q1, adl_q2, adl_q3, adl_q4, adl_q5, adl_q6, adl_q7, adl_q8)
    query = {function.__name__: function for function in queries}[case.program]

    # A parallel loop cannot take nested tuples, so they are put together inside it.
    @kernel
    def run(missing: Any, jets: Any, muons: Any, electrons: Any, counts: Array) -> None:
        size, parts = len(missing.pt), len(counts)
        for part in numba.prange(parts):
            begin, end = uint64(size * part // parts), uint64(size * (part + 1) // parts)
            query(Events(missing, jets, muons, electrons), begin, end, counts[part])

    def particles(kind: str, tag: str) -> Particles:
        columns = (case.arrays[f"{kind}_{field}"] for field in ("pt", "eta", "phi", "mass", tag))
        return Particles(case.lists(f"{kind}_pt").offsets.view(uint64), *columns)

    events = Events(
        Missing(case.arrays["MET_pt"], case.arrays["MET_phi"]),
        particles("Jet", "btag"),
        particles("Muon", "charge"),
        particles("Electron", "charge"),
    )

    def call() -> Array:
        counts = np.zeros((numba.get_num_threads(), ROW_WIDTH), np.int64)
        run(*events, counts)
        return counts[:, : case.arrays["expected"].size].sum(0)

    return [Form(call)]
