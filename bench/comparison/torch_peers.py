"""PyTorch: a loop over members, jagged tensors eager and compiled, `segment_reduce` and
`embedding_bag`."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch.nn import functional

from comparison.case import LAYER_NORM_EPSILON, Array, Case, Form, Skip
from comparison.structure_case import StructureCase

# A slower loop would take most of the run, and is never the fastest peer.
LONGEST_LOOP_SECONDS = 2.5
PILOT_MEMBERS = 2_000
# A reduction over a jagged axis pads its input, and works on a few arrays of that size.
PADDED_COPIES = 4

Program = Callable[[Any, Any], Any]

torch.set_grad_enabled(False)
# Inductor warns, with a traceback, that it cannot cache a graph of jagged tensors on disk.
logging.getLogger("torch._inductor.codecache").setLevel(logging.ERROR)


def has_gpu() -> bool:
    return bool(torch.cuda.is_available())


@contextmanager
def clock(device: str) -> Iterator[list[float]]:
    """Puts the seconds that its block took in the list. A GPU's work is timed with events."""
    seconds: list[float] = []
    if device == "cpu":
        begun = time.perf_counter()
        yield seconds
        seconds.append(time.perf_counter() - begun)
        return
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    yield seconds
    end.record()
    end.synchronize()
    seconds.append(start.elapsed_time(end) / 1e3)


def tensor(case: Case, array: Array) -> Any:
    return torch.from_numpy(array).to(case.device)


def fetched(values: Any) -> Any:
    return values.cpu().numpy()


def memory_bytes(device: str) -> int:
    if device == "cpu":
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(torch.cuda.mem_get_info()[1])


@cache
def no_place(device: Any) -> Any:
    return torch.tensor(-1, device=device)


def layer_norm(x: Any, _: Any) -> Any:
    return functional.layer_norm(x, x.shape[-1:], eps=LAYER_NORM_EPSILON)


ON_ONE_MEMBER: dict[str, Program] = {
    "mse": lambda x, y: (x - y).square_().mean(),
    "softmax": lambda x, _: x.softmax(0),
    "standardize": lambda x, _: torch.layer_norm(x, x.shape, eps=0),
    "argmax": lambda x, _: x.argmax() if x.numel() else no_place(x.device),
    "pool": lambda x, _: x.mean(0),
    "layer_norm": layer_norm,
}


def loop(case: Case) -> list[Form]:
    program = ON_ONE_MEMBER[case.program]

    def over_first(members: int) -> Callable[[], list[Any]]:
        rows, lengths = case.offsets[members], case.lengths[:members].tolist()
        xs = tensor(case, case.x[:rows]).split(lengths)
        ys = tensor(case, case.y[:rows]).split(lengths) if case.program == "mse" else xs
        return torch.inference_mode()(lambda: list(map(program, xs, ys)))

    members = len(case.lengths)
    if members > PILOT_MEMBERS:
        pilot = over_first(PILOT_MEMBERS)
        pilot()
        with clock(case.device) as seconds:
            pilot()
        estimate = seconds[0] * members / PILOT_MEMBERS
        if estimate > LONGEST_LOOP_SECONDS:
            raise Skip(f"a call would take about {estimate:.1f} s, going by its first members")
    join = torch.cat if case.keeps_shape else torch.stack
    return [Form(over_first(members), lambda results: fetched(join(results)))]


def jagged_standardize(x: Any, _: Any) -> Any:
    centred = x - x.mean(1, keepdim=True)
    return centred / (centred * centred).mean(1, keepdim=True).sqrt()


ON_JAGGED: dict[str, Program] = {
    "mse": lambda x, y: ((x - y) ** 2).mean(1, keepdim=True),
    "softmax": lambda x, _: x.softmax(1),
    "standardize": jagged_standardize,
    "argmax": lambda x, _: x.argmax(1),
    "pool": lambda x, _: x.mean(1, keepdim=True),
    "layer_norm": layer_norm,
}


def jagged_forms(case: Case, program: Program) -> list[Form]:
    shortest, longest = int(case.lengths.min()), int(case.lengths.max())
    padded_bytes = len(case.lengths) * longest * case.x[0].nbytes
    if PADDED_COPIES * padded_bytes > memory_bytes(case.device) / 2:
        raise Skip(f"it would run out of memory, padding each array to {padded_bytes / 1e9:.1f} GB")

    # Reductions over the jagged axis need a fixed axis after it.
    offsets = tensor(case, case.offsets)
    x, y = (
        torch.nested.nested_tensor_from_jagged(
            tensor(case, values.reshape(len(values), -1)),
            offsets,
            min_seqlen=shortest,
            max_seqlen=longest,
        )
        for values in (case.x, case.y)
    )

    def values(result: Any) -> Any:
        if case.program == "argmax":
            return fetched(result.ravel().where(offsets.diff() > 0, -1))
        return fetched(result.values() if result.is_nested else result)

    return [Form(lambda: program(x, y), values)]


def jagged(case: Case) -> list[Form]:
    return jagged_forms(case, ON_JAGGED[case.program])


@cache
def compiled(name: str) -> Program:
    return torch.compile(ON_JAGGED[name], fullgraph=True)


def jagged_compiled(case: Case) -> list[Form]:
    return jagged_forms(case, compiled(case.program))


def segment_reduce(case: Case) -> list[Form]:
    x, y, offsets, ids = (tensor(case, a) for a in (case.x, case.y, case.offsets, case.member_ids))

    def reduce(values: Any, how: str) -> Any:
        return torch.segment_reduce(values, how, offsets=offsets, unsafe=True)

    def spread(values: Any, how: str) -> Any:
        return reduce(values, how).index_select(0, ids)

    def softmax() -> Any:
        powers = (x - spread(x, "max")).exp_()
        return powers.div_(spread(powers, "sum"))

    def standardize() -> Any:
        centred = x - spread(x, "mean")
        return centred.mul_(reduce(centred * centred, "mean").rsqrt_().index_select(0, ids))

    if case.program == "argmax":
        # It reduces only floats, which hold these places exactly.
        places = (torch.arange(len(x), device=x.device) - offsets[ids]).float()

        def argmax() -> Any:
            first = reduce(places.where(x == spread(x, "max"), torch.inf), "min")
            return first.nan_to_num_(posinf=-1).long()

        return [Form(argmax, fetched)]

    programs: dict[str, Callable[[], Any]] = {
        "mse": lambda: reduce((x - y).square_(), "mean"),
        "softmax": softmax,
        "standardize": standardize,
        "pool": lambda: reduce(x, "mean"),
        "layer_norm": lambda: layer_norm(x, y),
    }
    return [Form(programs[case.program], fetched)]


def embedding_bag(case: StructureCase) -> list[Form]:
    offsets, ids = map(torch.from_numpy, case.lists("ids"))
    table = torch.from_numpy(case.arrays["E"])

    def call() -> Any:
        return functional.embedding_bag(ids, table, offsets, mode="sum", include_last_offset=True)

    return [Form(torch.inference_mode()(call), fetched)]
