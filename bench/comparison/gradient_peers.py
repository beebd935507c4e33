"""The losses of the gradient suite in PyTorch: as a loop, padded with a mask, by segment operations
and by `embedding_bag`. Whatever follows from the data's layout is prepared untimed."""

from collections.abc import Callable
from typing import Any

import torch
from torch.linalg import vecdot
from torch.nn import functional

from comparison.case import Form, Skip
from comparison.gradient_case import GradientCase
from comparison.torch_peers import LONGEST_LOOP_SECONDS, clock, memory_bytes

PILOT_MEMBERS = 1_000
# Forward and backward hold about this many arrays of the padded size.
PADDED_COPIES = 6

Loss = Callable[..., Any]


def nearest_by_product(x: Any, y: Any) -> Any:
    """Finds the neighbours without a gradient, so that only they are differentiated."""
    with torch.no_grad():
        d = torch.addmm(y.square().sum(1), x, y.T, alpha=-2).add_(x.square().sum(1, keepdim=True))
        to_y, to_x = d.min(1).indices, d.min(0).indices
    there, back = x - y.index_select(0, to_y), y - x.index_select(0, to_x)
    return there.square().sum() / len(x) + back.square().sum() / len(y)


def nearest_by_cdist(x: Any, y: Any) -> Any:
    d = torch.cdist(x, y)
    return d.min(1).values.square().mean() + d.min(0).values.square().mean()


ON_ONE_MEMBER: dict[str, list[Loss]] = {
    "mse": [lambda x, y: functional.mse_loss(x, y)],
    "softmax_pool": [lambda x, w, t: (x @ w).softmax(0) @ x @ t],
    "cross_entropy": [lambda z, t: functional.cross_entropy(z, t)],
    "list_entropy": [lambda z, t: functional.cross_entropy(z, t)],
    "chamfer": [nearest_by_product, nearest_by_cdist],
}


def loop(case: GradientCase) -> list[Form]:
    if case.program not in ON_ONE_MEMBER:
        raise Skip("each member would make a gradient of the whole table")

    def over_first(members: int, loss: Loss) -> Form:
        leaves = {name: case.members(name, members) for name in case.values}
        shared = {name: own[0] for name, own in leaves.items() if name in case.shared}
        each = [
            shared | {k: v[m] for k, v in leaves.items() if k not in shared} for m in range(members)
        ]
        wanted = [leaf.requires_grad_() for name in case.wanted for leaf in leaves[name]]

        def call() -> Any:
            losses = torch.stack([loss(**arguments) for arguments in each])
            return losses, *torch.autograd.grad(losses.sum(), wanted)

        def joined(made: Any) -> list[Any]:
            rest = iter(made[1:])
            return [made[0], *(torch.cat([next(rest) for _ in leaves[k]]) for k in case.wanted)]

        return Form(call, joined)

    losses = ON_ONE_MEMBER[case.program]
    if case.count > PILOT_MEMBERS:
        pilot = over_first(PILOT_MEMBERS, losses[0]).call
        pilot()
        with clock(case.device) as seconds:
            pilot()
        if (estimate := seconds[0] * case.count / PILOT_MEMBERS) > LONGEST_LOOP_SECONDS:
            raise Skip(f"a call would take about {estimate:.1f} s, going by its first members")
    return [over_first(case.count, loss) for loss in losses]


def padded_losses(case: GradientCase, masks: dict[str, Any]) -> list[Loss]:
    """The padding is zeros."""
    mask, *_ = masks.values()
    lengths = mask.sum(1)
    dtype = case.values[case.wanted[0]].dtype
    weights = mask.to(dtype)
    bias = weights.log()

    def mse(x: Any, y: Any) -> Any:
        squares = functional.mse_loss(x, y, reduction="none")
        return squares.flatten(1).sum(1) / (lengths * x[0, 0].numel())

    def softmax_pool(x: Any, w: Any, t: Any) -> Any:
        return vecdot(((x @ w + bias).softmax(1)[:, None] @ x)[:, 0], t)

    def by_attention(x: Any, w: Any, t: Any) -> Any:
        keys, query = x[:, None], w.expand(len(x), 1, 1, -1)
        attend = functional.scaled_dot_product_attention
        return vecdot(attend(query, keys, keys, bias[:, None, None], scale=1)[:, 0, 0], t)

    def cross_entropy(z: Any, t: Any) -> Any:
        losses = functional.cross_entropy(z.flatten(0, 1), t.flatten(), reduction="none")
        return vecdot(losses.view_as(t), weights) / lengths

    def list_entropy(z: Any, t: Any) -> Any:
        return functional.cross_entropy(z + bias, t, reduction="none")

    def embedding_bag(E: Any, ids: Any, t: Any) -> Any:
        return vecdot((weights[:, None] @ functional.embedding(ids, E))[:, 0], t)

    def one_way(x: Any, y: Any, of_x: Any, of_y: Any) -> Any:
        with torch.no_grad():
            far = y.square().sum(2).masked_fill_(~of_y, torch.inf)
            nearest = torch.baddbmm(far[:, None], x, y.mT, alpha=-2).min(2).indices
        squares = (x - y.take_along_dim(nearest[..., None], 1)).square().sum(2)
        return (squares * of_x).sum(1) / of_x.sum(1)

    def chamfer(x: Any, y: Any) -> Any:
        return one_way(x, y, masks["x"], masks["y"]) + one_way(y, x, masks["y"], masks["x"])

    forms: dict[str, list[Loss]] = {
        "mse": [mse],
        "softmax_pool": [softmax_pool, by_attention],
        "cross_entropy": [cross_entropy],
        "list_entropy": [list_entropy],
        "embedding_bag": [embedding_bag],
        "chamfer": [chamfer],
    }
    return forms[case.program]


def padded(case: GradientCase) -> list[Form]:
    lengths = {name: offsets.diff() for name, offsets in case.offsets.items()}
    longest = max(int(each.max()) for each in lengths.values())
    size = case.count * longest * case.values[case.wanted[0]][0].nbytes
    if PADDED_COPIES * size > memory_bytes(case.device) / 2:
        raise Skip(f"it would run out of memory, padding each array to {size / 1e9:.1f} GB")
    masks = {
        k: torch.arange(int(n.max()), device=n.device) < n[:, None] for k, n in lengths.items()
    }
    arguments = dict(case.values)
    for name, mask in masks.items():
        rows = arguments[name]
        arguments[name] = rows.new_zeros(*mask.shape, *rows.shape[1:])
        arguments[name][mask] = rows

    def unpadded(made: Any) -> list[Any]:
        pairs = zip(case.wanted, made[1:], strict=True)
        return [made[0], *(g[masks[name]] if name in masks else g for name, g in pairs)]

    return [Form(case.step(loss, arguments), unpadded) for loss in padded_losses(case, masks)]


def segment_losses(case: GradientCase, by_index: bool) -> Loss:
    """With `segment_reduce`, or with `index_add` and `scatter_reduce`."""
    offsets, *_ = case.offsets.values()
    lengths = offsets.diff()
    ids, starts = torch.repeat_interleave(lengths), offsets[:-1]

    def total(rows: Any) -> Any:
        if by_index:
            return rows.new_zeros(case.count, *rows.shape[1:]).index_add_(0, ids, rows)
        return torch.segment_reduce(rows, "sum", offsets=offsets, unsafe=True)

    def greatest(rows: Any) -> Any:
        """Only a shift, so it needs no gradient."""
        if by_index:
            least = rows.new_full((case.count,), -torch.inf)
            return least.scatter_reduce_(0, ids, rows.detach(), "amax")
        return torch.segment_reduce(rows.detach(), "max", offsets=offsets, unsafe=True)

    def mse(x: Any, y: Any) -> Any:
        squares = functional.mse_loss(x, y, reduction="none")
        if x.ndim == 1:
            return total(squares) / lengths
        return total(squares).sum(1) / (lengths * x.shape[1])

    def softmax_pool(x: Any, w: Any, t: Any) -> Any:
        scores = x @ w
        powers = (scores - greatest(scores).index_select(0, ids)).exp_()
        return vecdot(total(powers[:, None] * x), t) / total(powers)

    def cross_entropy(z: Any, t: Any) -> Any:
        return total(functional.cross_entropy(z, t, reduction="none")) / lengths

    def list_entropy(z: Any, t: Any) -> Any:
        shift = greatest(z)
        powers = (z - shift.index_select(0, ids)).exp_()
        return total(powers).log() + shift - z.index_select(0, starts + t)

    def embedding_bag(E: Any, ids: Any, t: Any) -> Any:
        return vecdot(total(E.index_select(0, ids)), t)

    losses: list[Loss] = [mse, softmax_pool, cross_entropy, list_entropy, embedding_bag]
    return next(loss for loss in losses if loss.__name__ == case.program)


def segments(case: GradientCase) -> list[Form]:
    if case.program == "chamfer":
        raise Skip("it has no segment operation over pairs")
    return [Form(case.step(segment_losses(case, way), case.values), list) for way in (False, True)]


def embedding_bag(case: GradientCase) -> list[Form]:
    def loss(E: Any, ids: Any, t: Any) -> Any:
        offsets = case.offsets["ids"]
        bags = functional.embedding_bag(ids, E, offsets, mode="sum", include_last_offset=True)
        return vecdot(bags, t)

    return [Form(case.step(loss, case.values), list)]


def reference(case: GradientCase) -> list[Any]:
    """The losses and gradients in float64."""
    precise = case.in_float64()
    form = (loop if case.program == "chamfer" else segments)(precise)[0]
    return list(form.values(form.call()))
