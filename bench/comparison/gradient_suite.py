"""Forward and backward through five losses, beside each way to write them in PyTorch."""

import gc
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

import tensorwise as tw
from comparison import gradient_peers, torch_peers
from comparison.case import Array, Form, Peer
from comparison.gradient_case import GradientCase
from comparison.ours import BenchError
from comparison.race import Disagreement, Outcome, enter, race
from comparison.results import OURS

WIDTH = 64
CLASSES = 128

# Each with the arguments whose gradients are taken. What is pooled meets a target `t` of the
# member's own, so that its cotangent is not a constant.
PROGRAMS = {
    "mse": ("mean((x - y)**2)", ["x"]),
    "softmax_pool": ("sum((softmax(x @ w) @ x) * t)", ["x", "w"]),
    "cross_entropy": ("mean(logsumexp(z, -1) - z[arange(len(z)), t])", ["z"]),
    "list_entropy": ("logsumexp(z) - z[t]", ["z"]),
    "embedding_bag": ("sum(sum(E[ids], 0) * t)", ["E"]),
    "chamfer": ("d = sum((x[:, None] - y)**2, -1); mean(min(d, 1)) + mean(min(d, 0))", ["x", "y"]),
}
# Each with its number of members. The lengths are those of the core and structure suites.
CASES = {
    "mse/uniform": 64,
    "mse/short": 150_000,
    "mse/medium": 16_000,
    "softmax_pool/short": 8_000,
    "softmax_pool/medium": 800,
    "cross_entropy/short": 4_000,
    "list_entropy/short": 150_000,
    "embedding_bag/short": 40_000,
    "chamfer/clouds": 64,
}


def make_case(name: str, device: str) -> GradientCase:
    (program, shape), count = name.split("/"), CASES[name]
    random = np.random.default_rng(1)

    def draw_lengths() -> Array:
        if shape == "uniform":
            return np.full(count, 5000)
        if shape == "clouds":
            return random.integers(200, 2000, count, endpoint=True)
        mu, sigma = (3, 0.7) if shape == "short" else (5, 1)
        return np.maximum(random.lognormal(mu, sigma, count).round().astype(np.int64), 1)

    def normal(*extents: int) -> Array:
        return random.standard_normal(extents, np.float32)

    n = draw_lengths()
    rows, shared = int(n.sum()), []
    if program == "mse":
        row = [3] if shape == "uniform" else []
        values, lengths = {"x": normal(rows, *row), "y": normal(rows, *row)}, {"x": n, "y": n}
    elif program == "softmax_pool":
        values = {"x": normal(rows, WIDTH), "w": normal(WIDTH) / 8, "t": normal(count, WIDTH)}
        lengths, shared = {"x": n}, ["w"]
    elif program == "cross_entropy":
        values = {"z": normal(rows, CLASSES), "t": random.integers(0, CLASSES, rows)}
        lengths = {"z": n, "t": n}
    elif program == "list_entropy":
        values, lengths = {"z": normal(rows), "t": random.integers(0, n)}, {"z": n}
    elif program == "embedding_bag":
        table = normal(1_000_000, WIDTH)
        values = {
            "E": table,
            "ids": random.integers(0, len(table), rows),
            "t": normal(count, WIDTH),
        }
        lengths, shared = {"ids": n}, ["E"]
    else:
        m = draw_lengths()
        values, lengths = {"x": normal(rows, 3), "y": normal(m.sum(), 3)}, {"x": n, "y": m}

    def placed(arrays: dict[str, Array]) -> dict[str, Any]:
        return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}

    offsets = {name: np.append(0, each.cumsum()) for name, each in lengths.items()}
    wanted = PROGRAMS[program][1]
    case = GradientCase(program, wanted, placed(values), placed(offsets), shared, device)
    case.expected = [each.detach().float() for each in gradient_peers.reference(case)]
    return case


def value_and_grad(case: GradientCase) -> list[Form]:
    def argument(name: str, values: Any) -> Any:
        if name in case.offsets:
            return tw.from_offsets(values, case.offsets[name])
        return tw.to_device(values, case.device) if name in case.shared else tw.from_stacked(values)

    def tensors(made: Any) -> list[Any]:
        return [torch.from_dlpack(r.values if isinstance(r, tw.NestedTensor) else r) for r in made]

    f = tw.compile(PROGRAMS[case.program][0]).value_and_grad(*case.wanted)
    arguments = {name: argument(name, values) for name, values in case.values.items()}
    return [Form(lambda: f(**arguments), tensors)]


def under_autograd(case: GradientCase) -> list[Form]:
    f = tw.torch.function(PROGRAMS[case.program][0])
    # From a GPU, each call would download them.
    offsets = {name: each.cpu() for name, each in case.offsets.items()}

    def argument(name: str, values: Any) -> Any:
        if name in case.offsets:
            return tw.torch.Packed(values, offsets[name])
        return values if name in case.shared else tw.torch.Stacked(values)

    def loss(**leaves: Any) -> Any:
        return f(**{name: argument(name, values) for name, values in leaves.items()})

    return [Form(case.step(loss, case.values), list)]


@torch.enable_grad()
def measure_case(name: str, device: str) -> Outcome:
    case = make_case(name, device)
    peers: dict[str, Peer[GradientCase]] = {
        "ours_autograd": under_autograd,
        "torch_loop": gradient_peers.loop,
        "torch_padded": gradient_peers.padded,
        "torch_segments": gradient_peers.segments,
    }
    if case.program == "embedding_bag":
        peers["torch_embedding_bag"] = gradient_peers.embedding_bag
    try:
        sample = enter(value_and_grad, case)[0]
    except Disagreement as difference:
        return Outcome(notes={OURS: f"WRONG: {difference}"}, failed=True)
    return race(case, peers, sample)


def measure(part: str, threads: int, device: str) -> Iterator[tuple[str, Outcome]]:
    if device == "cpu":
        tw.set_num_threads(threads)
    elif not torch_peers.has_gpu():
        raise BenchError("PyTorch finds no GPU")
    for name in CASES:
        if part in name:
            # A collection would charge one peer for walking another's tensors.
            gc.collect()
            gc.disable()
            try:
                yield name, measure_case(name, device)
            finally:
                gc.enable()
