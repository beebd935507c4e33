"""Convolutions and products against PyTorch's, for tests on either device."""

import numpy as np
import torch
from torch.nn import functional

import tensorwise as tw

# Channels, height, width, filters, kernel, padding and stride.
SHAPES = [
    (1, 2, 2, 1, (3, 3), 1, 1),
    (32, 12, 16, 52, (1, 1), 0, 2),
    (160, 64, 56, 32, (3, 3), 0, 2),
    (325, 36, 25, 125, (5, 7), 3, 4),
    (1024, 1, 1, 1640, (1, 1), 2, 3),
]
# What the image and the filters go through. Whole numbers make float sums exact too.
MODES = {
    "float": ("whole", "whole"),
    "tnn": ("ternary", "ternary"),
    "tbn": ("ternary", "binary"),
    "btn": ("binary", "ternary"),
    "bnn": ("binary", "binary"),
}
WHOLE = "whole = lambda x, t: round(x * 2)\n"


def quantised(kind, x, t):
    if kind == "whole":
        return np.round(x * 2)
    if kind == "binary":
        return np.where(x < t, -1, 1).astype(x.dtype)
    return np.where(x > t, 1, np.where(x < -t, -1, 0)).astype(x.dtype)


def random_shape(random):
    def pair(low, high):
        return tuple(int(value) for value in random.integers(low, high, 2))

    kernel, padding = pair(1, 5), pair(0, 3)
    extents = [
        max(k - 2 * p, 1) + random.choice([0, 1, 9]) for k, p in zip(kernel, padding, strict=True)
    ]
    channels, filters = random.choice([1, 3, 31, 33, 64, 200]), random.choice([1, 8, 9, 33, 130])
    return int(channels), *map(int, extents), int(filters), kernel, padding, pair(1, 6)


def check_convolution(shape, mode, device, *, last=False, bound=False, ragged=True, **options):
    """With `last`, channels come last in the image and in the result."""
    channels, height, width, filters, kernel, padding, stride = shape
    random = np.random.default_rng(channels + filters)
    sizes = (
        [(height, width), (height + 3, width), (height, width + 2)]
        if ragged
        else [(height, width)] * 2
    )
    images = [random.standard_normal((channels, *size), np.float32) for size in sizes]
    w = random.standard_normal((filters, channels, *kernel), np.float32)
    t = random.uniform(0, 1, len(images)).astype(np.float32)
    u = random.uniform(0, 1, (filters, 1, 1, 1)).astype(np.float32)
    left, right = MODES[mode]
    image = "transpose(x, (2, 0, 1))" if last else "x"
    text = f"conv2d({left}({image}, t), {right}(w, u), {stride}, {padding})"
    f = tw.compile(WHOLE + (f"transpose({text}, (1, 2, 0))" if last else text), **options)
    members = [image.transpose(1, 2, 0) if last else image for image in images]
    x = tw.nested(members, ragged=() if not ragged else (0, 1) if last else (1, 2)).to(device)
    weights = {"w": tw.to_device(w, device), "u": tw.to_device(u, device)}
    f, weights = (f.bind(**weights), {}) if bound else (f, weights)
    for _ in range(1 + bound):
        results = f(x=x, t=tw.from_stacked(t).to(device), **weights).to("cpu")
        for result, image, threshold in zip(results.unbind(), images, t, strict=True):
            operands = quantised(left, image, threshold), quantised(right, w, u)
            wanted = functional.conv2d(*map(torch.from_numpy, operands), None, stride, padding)
            got = result.transpose(2, 0, 1) if last else result
            np.testing.assert_array_equal(got, wanted.numpy(), strict=True)


def check_random_convolution(seed, device, **options):
    random = np.random.default_rng(seed)
    shape, mode = random_shape(random), list(MODES)[seed % len(MODES)]
    last, bound, ragged = (random.random(3) < [0.5, 0.5, 0.75]).tolist()
    check_convolution(shape, mode, device, last=last, bound=bound, ragged=ragged, **options)


PRODUCTS = [
    "a(x) @ b(W).T",
    "a(y) @ b(V)",
    "a(x[0]) @ b(W).T",
    "a(x) @ b(W[0])",
    "a(x) @ b(x).T",
    "a(y).T @ b(x)",
    "(a(x) @ b(W).T).T",
    "sum(a(x) @ b(x).T, 0)",
    "np.einsum('nhd,fhd->nf', a(x).reshape(-1, 5, 14), b(W).reshape(-1, 5, 14))",
    "np.einsum('nhd,mhd->hnm', a(x).reshape(-1, 2, 35), b(x).reshape(-1, 2, 35))",
    "np.pad(a(x), ((0, 0), (1, 1))) @ np.pad(b(W), ((0, 0), (2, 0))).T",
]


def check_products(mode, device, products=PRODUCTS):
    random = np.random.default_rng(1)
    lengths = [13, 1, 40]
    xs = [random.standard_normal((n, 70), np.float32) for n in lengths]
    ys = [random.standard_normal((n, 20), np.float32) for n in lengths]
    shared = {
        "W": random.standard_normal((67, 70), np.float32),
        "V": random.standard_normal((20, 33), np.float32),
    }
    left, right = MODES[mode]
    f = tw.compile(
        f"a = lambda v: {left}(v, 0.25)\nb = lambda v: {right}(v, 0.5)\n" + ", ".join(products)
    )
    arguments = {name: tw.to_device(value, device) for name, value in shared.items()}
    arguments |= {"x": tw.nested(xs).to(device), "y": tw.nested(ys).to(device)}
    arguments = {name: arguments[name] for name in f.parameters}
    plan = f.explain(**arguments).plan
    assert "dot_bits" in plan and "multiply(b" not in plan
    scope = shared | {
        "np": np,
        "sum": np.sum,
        "a": lambda v: quantised(left, v, 0.25),
        "b": lambda v: quantised(right, v, 0.5),
    }
    for text, results in zip(products, f(**arguments), strict=True):
        for result, x, y in zip(results.to("cpu").unbind(), xs, ys, strict=True):
            wanted = eval(text, scope | {"x": x, "y": y})
            np.testing.assert_array_equal(result, wanted, text, strict=True)


def check_pooling(seed, device):
    random = np.random.default_rng(seed)
    k = tuple(int(value) for value in random.integers(1, 11 if seed % 2 else 4, 2))
    padding = tuple(int(random.integers(0, side // 2 + 1)) for side in k)
    stride = None if seed % 3 == 0 else tuple(int(value) for value in random.integers(1, 5, 2))
    channels = random.choice([1, 3, 20])
    sizes = [(max(k[0] - 2 * padding[0], 1), k[1]), (k[0] + 7, k[1] + 40)]
    images = [random.standard_normal((channels, *size), np.float32) - 2 for size in sizes]
    images[1][0, 2, 3] = np.nan
    calls = [f"{name}_pool2d({{0}}, {k}, {stride}, {padding})" for name in ("max", "avg")]
    texts = [call.format("x") for call in calls]
    texts += [f"transpose({call.format('transpose(y, (2, 0, 1))')}, (1, 2, 0))" for call in calls]
    x = tw.nested(images, ragged=(1, 2)).to(device)
    y = tw.nested([image.transpose(1, 2, 0) for image in images], ragged=(0, 1)).to(device)
    for number, results in enumerate(tw.compile(", ".join(texts))(x=x, y=y)):
        pool = functional.avg_pool2d if number % 2 else functional.max_pool2d
        for result, image in zip(results.to("cpu").unbind(), images, strict=True):
            wanted = pool(torch.from_numpy(image), k, stride, padding).numpy()
            got = result if number < 2 else result.transpose(2, 0, 1)
            np.testing.assert_allclose(got, wanted, rtol=2e-6 * (number % 2), strict=True)
