"""Ternary and binary convolution, and ResNet-18, from floats to floats, beside PyTorch's.

Cases that have the same peers take turns together, so that the peers are timed once for them all.
"""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import safetensors.torch
import torch
from huggingface_hub import snapshot_download

import tensorwise as tw
from comparison import lowbit_peers as peers
from comparison.case import Form
from comparison.lowbit_case import FILTERS, IMAGES, LAYOUTS, MODES
from comparison.products import Reference
from comparison.race import Disagreement, Outcome, enter, take_turns
from comparison.results import OURS, format_seconds

FLOAT, INT8 = "torch_float32", "torch_int8"
# A call takes seconds, which would otherwise leave it one sample.
CONVOLUTION_ROUNDS = 3
RESNET_ROUNDS = 9


@dataclass
class Heat:
    """Our cases and the peers' forms. The key of a form is its engine and then its name."""

    samplers: dict[str, Callable[[], float]] = field(default_factory=dict)
    samples: dict[str, list[float]] = field(default_factory=dict)
    # Why a case or a form is not timed.
    faults: dict[str, str] = field(default_factory=dict)

    def add(self, key: str, reference: Reference, form: Form) -> None:
        try:
            self.samplers[key], self.samples[key] = enter(lambda _: [form], reference)
        except Disagreement as difference:
            self.faults[key] = f"WRONG: {difference}"

    def outcomes(self, cases: list[str], rounds: int) -> Iterator[tuple[str, Outcome]]:
        """An engine has the samples of its fastest form."""
        samples = self.samples
        take_turns(self.samplers, samples, rounds)
        medians = {key: statistics.median(times) for key, times in samples.items()}
        fastest, notes = {}, dict(self.faults)
        for engine in (FLOAT, INT8):
            if forms := sorted(
                (k for k in samples if k.startswith(engine)), key=medians.__getitem__
            ):
                fastest[engine] = samples[forms[0]]
                times = (f"{k.removeprefix(engine)} {format_seconds(medians[k])}" for k in forms)
                notes[engine] = "forms:" + ",".join(times)
        for case in cases:
            ours = {OURS: samples[case]} | fastest if case in samples else {}
            yield case, Outcome(ours, notes, bool(self.faults))
            notes = {}


def measure_convolution(part: str) -> Iterator[tuple[str, Outcome]]:
    cases = [name for m in MODES for order in LAYOUTS if part in (name := f"conv/{m}/{order}")]
    if not cases:
        return
    x, weight = torch.randn(IMAGES), torch.randn(FILTERS)
    last, heat = peers.channels_last(x), Heat()
    t, u = torch.rand(len(x), 1, 1, 1), torch.rand(len(weight), 1, 1, 1)
    for mode in MODES:
        if not (layouts := [order for order in LAYOUTS if f"conv/{mode}/{order}" in cases]):
            continue
        left, right = peers.letters(mode)
        theirs = peers.Convolution(peers.quantised(right, weight, u)).eager()
        exact = theirs(peers.quantised(left, last, t))
        for layout in layouts:
            axes = (0, 1, 2, 3) if layout == "nchw" else (0, 2, 3, 1)
            layer = tw.nn.LowBitConv2d(weight, u.flatten(), mode, padding=1, layout=layout)
            images = (x if layout == "nchw" else last).permute(axes).numpy()
            reference = Reference(exact.permute(axes).numpy(), tolerance=0)
            heat.add(f"conv/{mode}/{layout}", reference, Form(partial(layer, images, t.flatten())))

    convolution = peers.Convolution(weight)
    floats: dict[str, Callable[[], Any]] = {
        "contiguous": partial(convolution.eager(torch.Tensor.contiguous), x),
        "channels_last": partial(convolution.eager(), last),
        "packed oneDNN": partial(convolution.packed(), last),
    }
    y = floats["channels_last"]()
    for name, call in floats.items():
        heat.add(f"{FLOAT} {name}", Reference(y.numpy()), Form(call))
    for name, call in convolution.int8(last, y.abs().max().item()).items():
        heat.add(f"{INT8} {name}", Reference(y.numpy(), tolerance=5e-2), Form(call))
    yield from heat.outcomes(cases, CONVOLUTION_ROUNDS)


def wrong_block(ours: tw.nn.ResNet, theirs: peers.ResNet, image: torch.Tensor) -> str | None:
    """Logits cannot be compared, since a value that rounding takes over a threshold moves more
    values over theirs in each layer."""
    x = theirs.stem(peers.channels_last(image))
    for index in range(ours.blocks):
        y = ours.block(index, x.permute(0, 2, 3, 1).numpy()).transpose(0, 3, 1, 2)
        x = theirs.block(index, x)
        if not (error := np.linalg.norm(y - x.numpy()) / x.norm().item()) < 2e-2:
            return f"WRONG: block {index} is off by {error:.0%}"
    return None


def measure_resnet(part: str, batch: int) -> Iterator[tuple[str, Outcome]]:
    names: dict[str, Any] = {f"resnet/{batch}/{m or 'float32'}": m for m in (None, *MODES)}
    if not (cases := [name for name in names if part in name]):
        return
    folder = snapshot_download("timm/resnet18.a1_in1k", allow_patterns=["*.json", "*.safetensors"])
    tensors = safetensors.torch.load_file(f"{folder}/model.safetensors")
    x, heat = torch.randn(batch, 3, 224, 224), Heat()
    forms = peers.resnet_forms(tensors, x)
    logits = Reference(forms["channels_last"]().numpy())
    for case in cases:
        ours = tw.nn.ResNet.load(folder, mode := names[case])
        form = Form(partial(ours, x.numpy()))
        if not mode:
            heat.add(case, logits, form)
        elif fault := wrong_block(
            ours, peers.ResNet(tensors, peers.Convolution.eager, mode), x[:1]
        ):
            heat.faults[case] = fault
        else:
            heat.add(case, Reference(form.call()), form)
    for name, call in forms.items():
        heat.add(f"{FLOAT} {name}", logits, Form(call))
    yield from heat.outcomes(cases, RESNET_ROUNDS)


def measure(part: str, threads: int) -> Iterator[tuple[str, Outcome]]:
    tw.set_num_threads(threads)
    for cases in (measure_convolution(part), measure_resnet(part, 1), measure_resnet(part, 16)):
        torch.manual_seed(0)
        with torch.no_grad():
            yield from cases
