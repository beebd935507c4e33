"""Shapes as the writers of random programs track them: tuples, where a str is a ragged extent."""


def broadcast(a, b):
    """The shape of the two together, or None."""
    rank = max(len(a), len(b))
    pairs = list(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True))
    if all(p == q or 1 in (p, q) for p, q in pairs):
        return tuple(q if p == 1 else p for p, q in pairs)
    return None


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])
