"""Loading and saving, with NumPy and safetensors as the real writers and readers."""

import errno
import io
import itertools
import json
import os
import random
import resource
import signal
import struct
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import tensorwise as tw

DTYPES = ["bool", "float16", "float32", "float64"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]
VERSION_1 = Path(__file__).resolve().parent / "version_1.safetensors"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counting(*shape, dtype="int32"):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def members(*shapes, ragged=None):
    return tw.nested([counting(*shape) + 10 * i for i, shape in enumerate(shapes)], ragged=ragged)


def describe(value):
    if isinstance(value, dict):
        return [(name, describe(each)) for name, each in value.items()]
    if isinstance(value, tw.NestedTensor):
        layout = value.member_shape, value.shapes.tolist(), [g.tolist() for g in value.groups]
        return str(value.dtype), layout, [member.tolist() for member in value]
    return np.dtype(value.dtype).name, value.shape, value.tolist()


def npy(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, **options)
    return file.getvalue()


def npy_with(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def npz(*listed, write=np.savez, **named):
    file = io.BytesIO()
    write(file, *listed, **named)
    return file.getvalue()


def safetensors_with(header, data=b""):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def load_bytes(name, contents, *names, **options):
    Path(name).unlink(missing_ok=True)
    Path(name).write_bytes(contents)
    return tw.load(name, *names, **options)


ROWS = members((2, 3), (0, 3), (4, 3))
PLANES = members((3, 2, 1), (3, 0, 4), (3, 2, 2))
VALUES = {
    "rows": ROWS,
    "inner axis": members((1, 2, 3), (1, 5, 3)),
    "two axes": PLANES,
    "no axis": members((2,), (2,), ragged=()),
    "equal lengths": members((2, 3), (2, 3), ragged=(0, 1)),
    "scalars": members((), (), ()),
    "rank 16": members((1,) * 16, ragged=()),
    "no elements": members((2, 0), (5, 0)),
    "no members": ROWS[1:1],
    "no planes": PLANES[1:1],
    "range": ROWS[1:],
    "range of an inner axis": members((2, 1), (2, 3), (2, 2))[1:2],
    "range of planes": PLANES[2:],
    "groups": PLANES.with_groups([0, 2, 2, 3], [0, 1, 1, 3]),
    "array": counting(2, 3),
    "rank 0": counting(),
    "empty array": counting(0, 3),
}


@pytest.mark.parametrize("path", ["x.safetensors", "x.npz"])
def test_every_layout_comes_back_alone_and_by_name(path):
    odd_names = {'é"\n/.values': counting(1), "values": counting(2), "offsets": counting(3)}
    for value in [*VALUES.values(), VALUES, {"values": counting(2)}, {"arr_0": ROWS}, odd_names]:
        tw.save(Path(path), value)
        assert describe(tw.load(Path(path))) == describe(value)
        assert tw.list_names(path) == (list(value) if isinstance(value, dict) else [])


def test_numpy_and_safetensors_read_what_is_saved():
    dense = {dtype: counting(3, dtype=dtype) for dtype in DTYPES}
    parts = {
        "x.values": ROWS.values[2:],
        "x.offsets": np.array([0, 0, 4]),
        "x.member_shape": np.array([-1, 3]),
    }
    for path, read in [("x.safetensors", load_file), ("x.npz", lambda path: dict(np.load(path)))]:
        tw.save(path, {**dense, "x": ROWS[1:]})
        assert sorted(describe(read(path))) == sorted(describe({**dense, **parts}))
    with safetensors.safe_open("x.safetensors", "numpy") as file:
        assert file.metadata() == {"tensorwise.version": "1"}
    for array in [*dense.values(), counting(), counting(0, 2), counting(2, 3).T]:
        tw.save("x.npy", array)
        assert describe(np.load("x.npy")) == describe(array)
    tw.save("x.npy", members((2,), (2,)).with_groups([0, 1, 2]))
    assert np.load("x.npy").tolist() == [[[0, 1]], [[10, 11]]]


def test_version_1_stays_readable():
    loaded = tw.load(VERSION_1)
    assert {name: (str(x.dtype), x.tolist()) for name, x in loaded.items()} == {
        "rows": ("float32", [[[1, 2], [3, 4]], [], [[5, 6]]]),
        "planes": ("uint8", [[[1, 2, 3]], [[4], [5]]]),
        "grouped": ("bfloat16", [[0.5, 1.5], [], [-2]]),
        "array": ("bool", [True, False]),
    }
    assert [x.member_shape for x in list(loaded.values())[:3]] == [(None, 2), (None, None), ()]


def test_safetensors_is_mapped_and_may_be_saved_over():
    tw.save("x.safetensors", {"odd": counting(3, dtype="int8"), "x": ROWS})
    x = tw.load("x.safetensors", "x")
    assert not x.values.flags.writeable
    maps = [
        line for line in Path("/proc/self/maps").read_text().splitlines() if os.getcwd() in line
    ]
    ((begin, end),) = (line.split()[0].split("-") for line in maps)
    assert int(begin, 16) <= x.values.ctypes.data < int(end, 16)
    tw.save("x.safetensors", x[2:])
    assert x.tolist() == ROWS.tolist()
    assert tw.load("x.safetensors").tolist() == ROWS[2:].tolist()


def test_npy_survives_being_rewritten_in_place():
    np.save("x.npy", counting(5000))
    x = tw.load("x.npy")
    np.save("x.npy", counting(1))
    assert x.tolist() == list(range(5000))


def test_npy_as_numpy_writes_it():
    shapes = [(), (0,), (2, 0, 3), (5,), (2, 3, 4)]
    for dtype, shape, order, ends in itertools.product(DTYPES, shapes, "CF", "<>"):
        array = counting(*shape).astype(np.dtype(dtype).newbyteorder(ends), order=order)
        assert describe(load_bytes("x.npy", npy(array))) == describe(array)
    for version in [(2, 0), (3, 0)]:
        assert load_bytes("no_extension", npy(counting(2), version=version)).tolist() == [0, 1]
    misaligned = '{"shape":(2L,),"fortran_order":False,"descr":"<f8"}'
    assert load_bytes("x.npy", npy_with(misaligned, struct.pack("<2d", 1, 2))).tolist() == [1, 2]


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_npz_as_numpy_writes_it(write, zip64, monkeypatch):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    named = {"é": counting(3, 2, dtype=">f4").T, "zeros": np.zeros(100_000), "k": counting()}
    contents = npz(**named, write=write)
    assert (b"PK\6\6" in contents) == zip64
    assert describe(load_bytes("x.npz", contents)) == describe(named)
    listed = [counting(n) for n in range(12)]
    assert load_bytes("x.npz", npz(*listed, write=write)).tolist() == [a.tolist() for a in listed]


def test_nested_tensors_that_others_wrote():
    parts = {"values": counting(5), "offsets": np.array([1, 3, 3, 4], np.uint32)}
    expected = [[1, 2], [], [3]]
    save_file(parts, "x.safetensors")
    assert tw.load("x.safetensors").tolist() == expected
    assert load_bytes("x.npz", npz(**parts)).tolist() == expected
    columns = npz(**{f"x.{name}": part for name, part in parts.items()}, k=counting(3))
    assert load_bytes("x.npz", columns, "x").tolist() == expected
    assert tw.list_names("x.npz") == ["x", "k"]
    assert tw.load("x.npz", "x.offsets").tolist() == [1, 3, 3, 4]
    assert describe(load_bytes("x.npz", npz([], [1, 2]))) == describe(tw.nested([[], [1, 2]]))
    assert len(load_bytes("x.npz", npz())) == 0


def test_a_checkpoint_gives_what_is_asked_for():
    arrays = {dtype: counting(2, 2, dtype=dtype) for dtype in DTYPES}
    save_file(arrays, "x.safetensors", {"format": "pt"})
    assert describe(tw.load("x.safetensors", DTYPES)) == describe(arrays)
    header = {"fp8": entry("F8_E4M3", [1], 0, 1), "w": entry("BF16", [2], 1, 5)}
    header["w"]["unknown"] = [{"shape": [7]}]
    header["__metadata__"] = None
    for padding in ("", " "):
        contents = safetensors_with(json.dumps(header) + padding, b"\0\x80\x3f\x20\xc0")
        w = load_bytes("x.safetensors", contents, "w")
        assert (w.dtype, w.tolist()) == ("bfloat16", [1, -2.5])
    assert tw.load("x.safetensors", "w", dtype=np.float32).tolist() == [1, -2.5]
    with pytest.raises(ValueError, match="'fp8': dtype F8_E4M3 is not supported"):
        tw.load("x.safetensors")


def test_any_byte_but_zero_is_true():
    odd = np.array([[2, 0, 255, 1]], np.uint8).view(bool)
    checkpoint = safetensors_with({"x": entry("BOOL", [1, 4], 0, 4)}, odd.tobytes())
    for contents, names in [(npy(odd), None), (npz(x=odd), "x"), (checkpoint, "x")]:
        assert load_bytes("x", contents, names).view(np.uint8).tolist() == [[1, 0, 1, 1]]


def test_options_mean_the_same_in_every_format():
    cube = counting(2, 3, 2, dtype="int64")
    for path in ["x.npy", "x.npz", "x.safetensors", "x.json", "x.jsonl"]:
        tw.save(path, cube)
        assert describe(tw.load(path, nested=False, dtype="f4")) == describe(cube.astype("f4"))
        assert describe(tw.load(path, ragged=-1)) == describe(tw.nested(list(cube), ragged=1))
        rows = tw.from_stacked(cube.reshape(6, 2).astype("u1")).with_groups([0, 3, 6])
        assert describe(tw.load(path, groups=1, ragged=(), dtype="u1")) == describe(rows)
    tw.save("x.npz", ROWS)
    assert tw.load("x.npz", groups=1).groups[0].tolist() == [0, 2, 2, 6]
    shifted = npz(values=[-1, 1, 2, 300], offsets=[1, 2, 3])
    assert load_bytes("x.npz", shifted, dtype="u1").tolist() == [[1], [2]]
    assert tw.load("x.npz", nested=False).tolist() == [[1], [2]]
    assert tw.load("x.npz", groups=1).tolist() == [[1], [2]]


def test_json_is_what_python_reads():
    x = tw.nested([[1.5], [], [2, 3]])
    records = [{"x": [1.5], 'k"': 0}, {"x": [], 'k"': 1}, {"x": [2, 3], 'k"': 2}]
    for value, items in [(x, x.tolist()), ({"x": x, 'k"': counting(3)}, records)]:
        tw.save("x.json", value)
        tw.save("x.jsonl", value)
        assert json.loads(Path("x.json").read_text()) == items
        assert list(map(json.loads, Path("x.jsonl").read_text().splitlines())) == items
    assert describe(tw.load("x.json", "x")) == describe(x)
    as_people_save_it = b"\xef\xbb\xbf[1.5]\r\n\r\n[]\r\n[2, 3]"
    assert describe(load_bytes("x.jsonl", as_people_save_it)) == describe(x)
    results = json.dumps([{"members": [[1], []], "dtype": "int8"}], indent=2).encode()
    assert describe(load_bytes("x.json", results)) == describe(tw.nested([[1], []], dtype="int8"))


def test_a_reader_never_sees_a_mix_of_two_writes():
    def save_and_load(n):
        tw.save("x.safetensors", np.full(1000, n))
        return len(set(tw.load("x.safetensors").tolist()))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_load, range(16))) == {1}
    assert os.listdir() == ["x.safetensors"]


def shape_header(shape):
    return npy_with(f"{{'descr': '<i4', 'fortran_order': True, 'shape': {shape}}}", bytes(8))


def with_claimed_size(contents, size):
    at = contents.index(b"PK\1\2") + 24
    return contents[:at] + struct.pack("<I", size) + contents[at + 4 :]


PAIR = npz(x=np.array([0x11223344, 2], np.int32))
SQUEEZED = npz(x=counting(50), write=np.savez_compressed)
FLAT = {"values": counting(2), "offsets": [0, 2], "shapes": [[1, 2]], "member_shape": [1, -1]}
BAD_FILES = [
    ("x.npy", npy(np.array([[1], []], object)), "Python objects.*np.savez"),
    ("x.npy", npy(np.zeros(1, "i4,f4")), "structured"),
    ("x.npy", npy(np.zeros(1, complex)), "complex"),
    ("x.npy", npy(np.array(["a"])), "strings"),
    ("x.npy", npy(np.zeros(1, "M8[s]")), "dates"),
    ("x.npy", npy(np.zeros((1,) * 17)), "rank 17"),
    ("x.npy", npy(counting(3))[:-1], r"cut short: int32\[3\] takes 12 bytes but 11"),
    ("x.npy", npy(counting(3))[:30], "cut short"),
    ("x.npy", npy(counting(3)) * 2, "more than one array"),
    ("x.npy", b"\x93NUMPY\4\0" + bytes(8), "version 4.0"),
    ("x.npy", b"[1, 2]", "does not start as a .npy"),
    ("x.npy", shape_header((2**40,)), "cut short"),
    ("x.npy", shape_header((2**62, 4, 2)), "overflows"),
    ("x.npy", shape_header((-2,)), "broken at '-2"),
    ("x.npy", npy_with("{'shape': ()}"), "lacks descr"),
    ("x.npz", b"", "empty"),
    ("x.npz", PAIR[:-10], "cut short"),
    ("x.npz", PAIR.replace(b"\x44\x33", b"\x45\x33"), "'x': zip: CRC"),
    ("x.npz", PAIR.replace(b"x.npy", b"x.pkl"), "no .npy files"),
    ("x.npz", with_claimed_size(PAIR, 2**31), "cannot be true"),
    ("x.npz", with_claimed_size(SQUEEZED, 200), "'x': zip: "),
    ("x.npz", with_claimed_size(SQUEEZED, 400), "'x': zip: "),
    ("x.npz", npz(x=1, y=2).replace(b"y.npy", b"x.npy"), "two arrays are named 'x'"),
    ("x.npz", npz([1], [1.5]), "member 1 is float64 but member 0 is int64"),
    ("x.npz", npz([1], [[1]]), "member 1: its rank is 2"),
    ("x.npz", npz(values=[1], offsets=[0, 2]), "member 0: offset 2 is past the end"),
    ("x.npz", npz(values=[1], offsets=[0, 1, 0]), "'offsets': member 1: offsets decrease"),
    ("x.npz", npz(values=[1], offsets=[0, 0.5]), "'offsets': element 1: 0.5 does not fit"),
    ("x.npz", npz(values=[1], offsets=[[0, 1]]), "must have rank 1"),
    ("x.npz", npz(values=[1], member_shape=[-1]), r"'member_shape' is \[-1\]"),
    ("x.npz", npz(values=[1], member_shape=[], **{"groups.0": [0, 2]}), "add up to 2"),
    ("x.npz", npz(**{**FLAT, "offsets": [0, 1]}), "do not follow from the shapes"),
    ("x.npz", npz(**{**FLAT, "shapes": [[2, 1]]}), r"shapes are \[2, \*\]"),
    ("x.npz", npz(**{**FLAT, "shapes": [[1, 3]]}), "past the 2 values"),
    ("x.npz", npz(**{**FLAT, "shapes": [[2]]}), "do not suit"),
    ("x.safetensors", b"", "cut short"),
    ("x.safetensors", b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ("x.safetensors", safetensors_with('{"x": {"y": ' + "[" * 1_000_000), "bad JSON"),
    ("x.safetensors", safetensors_with({"__metadata__": {"k": 1}}), "object of strings"),
    ("x.safetensors", safetensors_with({"x": entry("U8", [[0]], 0, 0)}), "lacks a valid dtype"),
    ("x.safetensors", safetensors_with([]), "not a JSON object"),
    ("x.safetensors", safetensors_with({"x": entry("U8", [-1], 0, 0)}), "'x' lacks a valid"),
    ("x.safetensors", safetensors_with({"x": entry("U8", [2], 0, 2)}, b"1"), "cut short"),
    ("x.safetensors", safetensors_with({"x": entry("U8", [1], 1, 2)}, b"12"), "starts at byte 1"),
    ("x.safetensors", safetensors_with({"x": entry("I16", [2], 0, 2)}, b"12"), "does not take"),
    ("x.safetensors", safetensors_with({"x": entry("U8", [2**32] * 2, 0, 0)}), "does not take"),
    (
        "x.safetensors",
        safetensors_with({"__metadata__": {"tensorwise.version": "2"}}),
        "version 2 but this Tensorwise reads version 1",
    ),
]


@pytest.mark.parametrize(("path", "contents", "words"), BAD_FILES, ids=[r[2] for r in BAD_FILES])
def test_bad_files_are_refused(path, contents, words):
    with pytest.raises(ValueError, match=f"^{path}: .*{words}"):
        load_bytes(path, contents)


def test_damaged_files_are_read_or_refused():
    draw = random.Random(0)
    for whole in [VERSION_1.read_bytes(), npy(counting(2, 3).T), SQUEEZED, npz(**FLAT)]:
        refused = 0
        for _ in range(300):
            damaged = bytearray(whole)
            damaged[draw.randrange(len(whole))] = draw.choice(b'\0\1\x7f\xff019-,"')
            try:
                load_bytes("x", damaged)
            except (ValueError, MemoryError) as error:
                assert str(error).startswith("x:")
                refused += 1
        assert refused > 100


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: tw.load("missing.npy"), FileNotFoundError, "missing.npy"),
        (lambda: tw.load("."), IsADirectoryError, "directory"),
        (lambda: tw.load("x.npz\0"), ValueError, "null"),
        (lambda: tw.load("x.npz", "y"), ValueError, r"no 'y'; it holds \[x\]"),
        (lambda: tw.load("x.npz", dtype=bool), ValueError, "'x': member 0: 2 does not fit bool"),
        (lambda: tw.load("x.npz", ragged=()), ValueError, "member 1: axis 0 is not ragged"),
        (lambda: tw.load("x.npz", groups=3), ValueError, "too few axes"),
        (lambda: tw.load("x.npz", groups=1, nested=False), ValueError, "not nested"),
        (lambda: tw.save("missing/x.npz", ROWS), FileNotFoundError, "missing/x.npz"),
        (lambda: tw.save("x.pt", ROWS), ValueError, "name it .safetensors"),
        (lambda: tw.save("x.npy", ROWS), ValueError, "do not stack.*use .npz"),
        (lambda: tw.save("x.npy", {"x": 1}), ValueError, "holds one array"),
        (lambda: tw.save("x.npz", tw.load(VERSION_1)), ValueError, "NumPy has no bfloat16"),
        (lambda: tw.save("x.npz", {}), ValueError, "no values"),
        (lambda: tw.save("x.npz", {"": 1}), ValueError, "a name is empty"),
        (lambda: tw.save("x.npz", {1: 1}), TypeError, "a name is a str"),
        (lambda: tw.save("x.npz", {"x": "text"}), TypeError, "^x: expected an array"),
        (lambda: tw.save("x.npz", {"x": ROWS, "x.values": 1}), ValueError, "two arrays"),
        (lambda: tw.save("x.npz", {"x": ROWS, "x.shapes": 1}), ValueError, "'x.shapes' clashes"),
        (lambda: tw.save("x.safetensors", {"__metadata__": 1}), ValueError, "reserves"),
        (lambda: tw.save("x.jsonl", {"x": ROWS, "k": [1]}), ValueError, "do not make records"),
        (lambda: tw.save("x.jsonl", 1), ValueError, "rank 0"),
    ],
)
def test_bad_calls_are_refused_and_change_no_file(call, kind, words):
    tw.save("x.npz", {"x": ROWS})
    before = Path("x.npz").read_bytes()
    with pytest.raises(kind, match=words):
        call()
    assert os.listdir() == ["x.npz"]
    assert Path("x.npz").read_bytes() == before


@pytest.mark.parametrize("path", ["x.safetensors", "x.npz", "x.npy", "x.json", "x.jsonl"])
def test_a_write_that_fails_leaves_the_old_file(path):
    tw.save(path, counting(3))
    before = Path(path).read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # The smaller one fails only when its buffer is flushed.
    for size in (400, 100_000):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
            with pytest.raises(OSError) as raised:
                tw.save(path, counting(size))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert raised.value.errno == errno.EFBIG
        assert os.listdir() == [path]
        assert Path(path).read_bytes() == before


def test_a_kill_during_a_write_leaves_the_old_file():
    tw.save("x.safetensors", ROWS)
    program = f"""
import resource, signal, sys
sys.path[:] = {sys.path!r}
import numpy, tensorwise
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
tensorwise.save("x.safetensors", numpy.zeros(100_000))
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == -signal.SIGXFSZ
    assert describe(tw.load("x.safetensors")) == describe(ROWS)


def test_a_link_is_followed_even_to_a_new_file():
    Path("link.npy").symlink_to("x.npy")
    tw.save("link.npy", [1, 2])
    assert np.load("x.npy").tolist() == [1, 2]
