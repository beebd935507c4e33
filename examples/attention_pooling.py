#!/usr/bin/env python3
"""Trains an attention-pooling classifier on bags of vectors, once with a PyTorch loop over the bags
and once with tensorwise, and prints both loss curves and both times.

Each bag is noise but for one marked vector, which holds its class. The model must learn where to
look.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import tensorwise as tw

WIDTH, HIDDEN, CLASSES = 32, 16, 4
# The two add in different orders, and training carries the difference forward.
TOLERANCE = 1e-3

Batch = tuple[tw.torch.Packed, torch.Tensor]
Pool = Callable[[tw.torch.Packed, torch.Tensor, torch.Tensor], torch.Tensor]


def pool_in_a_loop(bags: tw.torch.Packed, W: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    members = bags.values.split(bags.offsets.diff().tolist())
    return torch.stack([torch.softmax(torch.tanh(x @ W) @ v, 0) @ x for x in members])


@tw.torch.function
def pool(x: Any, W: Any, v: Any) -> Any:
    return tw.softmax(np.tanh(x @ W) @ v) @ x


class Model(torch.nn.Module):
    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self.pool = pool
        self.W = torch.nn.Parameter(torch.randn(WIDTH, HIDDEN) / WIDTH**0.5)
        self.v = torch.nn.Parameter(torch.randn(HIDDEN) / HIDDEN**0.5)
        self.head = torch.nn.Linear(WIDTH, CLASSES)

    def forward(self, bags: tw.torch.Packed) -> torch.Tensor:
        return self.head(self.pool(bags, self.W, self.v))


def make_batch(bags: int, device: str) -> Batch:
    lengths = torch.empty(bags).log_normal_(3, 0.7).ceil().long()
    offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
    values, classes = torch.randn(int(offsets[-1]), WIDTH), torch.randint(CLASSES, (bags,))
    marked = offsets[:-1] + torch.randint(1 << 30, (bags,)) % lengths
    values[marked, -1] += 5
    values[marked, classes] += 5
    return tw.torch.Packed(values.to(device), offsets), classes.to(device)


def train(pool: Pool, batches: list[Batch], device: str) -> tuple[list[float], list[float]]:
    """The loss and the seconds of each step."""
    torch.manual_seed(1)
    model = Model(pool).to(device)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9)
    losses, seconds = [], []
    for bags, classes in batches:
        begun = time.perf_counter()
        loss = torch.nn.functional.cross_entropy(model(bags), classes)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - begun)
    return losses, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100, metavar="N")
    parser.add_argument("--bags", type=int, default=256, metavar="N", help="in a batch")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    if arguments.steps < 2 or arguments.bags < 1:
        parser.error("--steps takes a number from 2 up, and --bags from 1 up")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")

    torch.manual_seed(0)
    batches = [make_batch(arguments.bags, arguments.device) for _ in range(arguments.steps)]
    theirs, their_seconds = train(pool_in_a_loop, batches, arguments.device)
    ours, our_seconds = train(pool, batches, arguments.device)

    print(f"{'step':>5} {'PyTorch loop':>13} {'tensorwise':>13}")
    for step in sorted({*range(0, len(ours), max(len(ours) // 10, 1)), len(ours) - 1}):
        print(f"{step:>5} {theirs[step]:>13.5f} {ours[step]:>13.5f}")
    difference = np.abs(np.subtract(ours, theirs)).max()
    print(f"\nThe losses differ by {difference:.1e} at most.")
    for name, (first, *later) in ("PyTorch loop", their_seconds), ("tensorwise", our_seconds):
        print(f"{name}: {np.mean(later) * 1e3:.2f} ms a step, after a first of {first:.2f} s")
    if not difference <= TOLERANCE:
        sys.exit("attention_pooling.py: the curves are not equal")


if __name__ == "__main__":
    main()
