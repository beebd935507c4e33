"""The ADL queries in Awkward Array.

As an analysis does, it takes the events in chunks, on one thread or on several. Events are cut
before combinations are made, and a particle's four-vector is worked out once.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import awkward as ak
import numpy as np

from comparison.case import Array, Form
from comparison.structure_case import BINS, COUNTS, StructureCase

# Small chunks stay in the caches, and large ones spend less in Python.
CHUNK_SIZES = (62_500, 250_000)

# Columns by name.
Events = dict[str, Any]


def histogram(values: Any, low: float, high: float) -> Array:
    """Several times faster than np.histogram."""
    flat = values if isinstance(values, np.ndarray) else ak.to_numpy(ak.ravel(values))
    places = (flat - low) * (BINS / (high - low)) + 1
    return np.bincount(places.clip(0, COUNTS - 1, out=places).astype(np.intp), minlength=COUNTS)


def select(events: Events, kind: str, kept: Any, *fields: str) -> Any:
    """Records of one kind of particle, packed so that later steps need no indirection."""
    particles = ak.zip({field: events[f"{kind}_{field}"] for field in fields})
    return ak.to_packed(particles[kept])


def four_vectors(particles: Any, **others: Any) -> Any:
    pt, z = particles.pt, particles.pt * np.sinh(particles.eta)
    x, y = pt * np.cos(particles.phi), pt * np.sin(particles.phi)
    energy = np.sqrt(pt * pt + z * z + particles.mass**2)
    return ak.zip({"x": x, "y": y, "z": z, "energy": energy, **others})


def mass_of(first: Any, *others: Any) -> Any:
    x, y, z, energy = (
        sum((other[field] for other in others), first[field]) for field in ("x", "y", "z", "energy")
    )
    return np.sqrt(np.maximum(energy * energy - x * x - y * y - z * z, 0))


def place_of_least(values: Any) -> Any:
    """As an index that selects one from each list. None of them is empty."""
    return ak.from_regular(ak.argmin(values, axis=1, keepdims=True, mask_identity=False))


def adl_q1(events: Events) -> Array:
    return histogram(events["MET_pt"], 0, 2000)


def adl_q2(events: Events) -> Array:
    return histogram(events["Jet_pt"], 15, 60)


def adl_q3(events: Events) -> Array:
    pt, eta = (ak.to_numpy(ak.flatten(events[name])) for name in ("Jet_pt", "Jet_eta"))
    return histogram(pt.compress(np.abs(eta) < 1), 15, 60)


def adl_q4(events: Events) -> Array:
    kept = ak.to_numpy(ak.sum(events["Jet_pt"] > 40, axis=1)) >= 2
    return histogram(events["MET_pt"][kept], 0, 2000)


def adl_q5(events: Events) -> Array:
    kept = ak.to_numpy(ak.num(events["Muon_pt"])) >= 2
    muons = select(events, "Muon", kept, "pt", "eta", "phi", "mass", "charge")
    a, b = ak.unzip(ak.combinations(four_vectors(muons, charge=muons.charge), 2))
    mass = mass_of(a, b)
    near_z = ak.any((a.charge != b.charge) & (mass > 60) & (mass < 120), axis=1)
    return histogram(events["MET_pt"][kept][ak.to_numpy(near_z)], 0, 2000)


def adl_q6(events: Events) -> Array:
    kept = ak.to_numpy(ak.num(events["Jet_pt"])) >= 3
    jets = select(events, "Jet", kept, "pt", "eta", "phi", "mass", "btag")
    trijets = ak.combinations(four_vectors(jets, btag=jets.btag), 3)
    best = place_of_least(abs(mass_of(*ak.unzip(trijets)) - 172.5))
    a, b, c = ak.unzip(ak.flatten(trijets[best]))
    x, y = a.x + b.x + c.x, a.y + b.y + c.y
    btag = np.maximum(a.btag, np.maximum(b.btag, c.btag))
    return np.concatenate([histogram(np.sqrt(x * x + y * y), 15, 40), histogram(btag, 0, 1)])


def adl_q7(events: Events) -> Array:
    hard = events["Jet_pt"] > 30
    kept = ak.to_numpy(ak.any(hard, axis=1))
    jets = ak.zip({field: events[f"Jet_{field}"] for field in ("pt", "eta", "phi")})
    jets = ak.to_packed(jets[kept][hard[kept]])
    for kind in ("Muon", "Electron"):
        leptons = select(events, kind, kept, "pt", "eta", "phi")
        jet, lepton = ak.unzip(ak.cartesian([jets, leptons[leptons.pt > 10]], nested=True))
        turn = abs(jet.phi - lepton.phi)
        squared = (jet.eta - lepton.eta) ** 2 + np.minimum(turn, 2 * np.pi - turn) ** 2
        jets = jets[ak.all(squared >= 0.4**2, axis=2)]
    sums = ak.to_numpy(ak.sum(jets.pt, axis=1))
    return histogram(sums[sums > 0], 15, 200)


def adl_q8(events: Events) -> Array:
    kept = np.flatnonzero(
        ak.to_numpy(ak.num(events["Muon_pt"]) + ak.num(events["Electron_pt"])) >= 3
    )
    parts = []
    for kind, flavour in (("Muon", 13), ("Electron", 11)):
        part = select(events, kind, kept, "pt", "eta", "phi", "mass", "charge")
        parts.append(ak.with_field(part, flavour * part.charge, "charge"))
    leptons = ak.to_packed(ak.concatenate(parts, axis=1))
    places = ak.local_index(leptons.pt)
    a, b = ak.unzip(ak.combinations(four_vectors(leptons, kind=leptons.charge, place=places), 2))
    paired = a.kind == -b.kind
    best = place_of_least(ak.where(paired, abs(mass_of(a, b) - 91.2), np.float32(np.inf)))
    outside = (places != ak.flatten(a.place[best])) & (places != ak.flatten(b.place[best]))
    others = leptons[["pt", "phi"]][outside]
    third = ak.flatten(others[place_of_least(-others.pt)])
    pt, phi = ak.to_numpy(third.pt), ak.to_numpy(third.phi)
    mass = np.sqrt(2 * pt * events["MET_pt"][kept] * (1 - np.cos(events["MET_phi"][kept] - phi)))
    return histogram(mass[ak.to_numpy(ak.any(paired, axis=1))], 15, 250)


def chunk_of(case: StructureCase, begin: int, end: int) -> Events:
    """The columns of one kind of particle share their offsets, so that Awkward compares none."""
    events: Events = {name: case.arrays[name][begin:end] for name in ("MET_pt", "MET_phi")}
    for kind, last in (("Jet", "btag"), ("Muon", "charge"), ("Electron", "charge")):
        offsets = case.lists(f"{kind}_pt").offsets[begin : end + 1]
        index = ak.index.Index64(offsets - offsets[0])
        for name in (f"{kind}_{field}" for field in ("pt", "eta", "phi", "mass", last)):
            values = ak.contents.NumpyArray(case.arrays[name][offsets[0] : offsets[-1]])
            events[name] = ak.Array(ak.contents.ListOffsetArray(index, values))
    return events


def in_chunks(case: StructureCase) -> list[Form]:
    queries = (adl_q1, adl_q2, adl_q3, adl_q4, adl_q5, adl_q6, adl_q7, adl_q8)
    query = {function.__name__: function for function in queries}[case.program]
    pool = ThreadPoolExecutor(int(os.environ["OMP_NUM_THREADS"]))

    def form(chunks: list[Events], apply: Callable[..., Any]) -> Form:
        return Form(lambda: sum(apply(query, chunks)))

    forms = []
    for size in CHUNK_SIZES:
        starts = range(0, len(case.arrays["MET_pt"]), size)
        chunks = [chunk_of(case, start, start + size) for start in starts]
        forms += [form(chunks, map), form(chunks, pool.map)]
    return forms
