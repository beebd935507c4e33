"""The installed wheel stands alone, and keeps to itself."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path

import pytest

import tensorwise as tw

PACKAGE = Path(tw.__file__).resolve().parent
SOURCE = Path(__file__).resolve().parents[2] / "python" / "tensorwise"
RUNTIMES = {"libc", "libdl", "libgcc_s", "libm", "libmvec", "libpthread", "librt", "libstdc++"}

pytestmark = pytest.mark.skipif(PACKAGE == SOURCE, reason="this is the source tree, not a wheel")

# Compiles, sorts, and runs on two threads; then prints the libraries that this loaded.
PROGRAM = """
import ctypes, os, sys
import numpy as np

def libraries():
    return {line.split(maxsplit=5)[-1].strip() for line in open("/proc/self/maps") if ".so" in line}

for name in sys.argv[1:]:
    ctypes.CDLL(name, os.RTLD_GLOBAL)
before = libraries()
import tensorwise as tw

tw.set_num_threads(2)
values = np.arange(10**6).reshape(1000, 1000) ** 2 % 1009
x = tw.from_lengths(values.ravel(), np.full(1000, 1000))
got = tw.compile("sort(x)[3] + sum(x)", disk_cache=False)(x=x)
assert got.tolist() == (np.sort(values)[:, 3] + values.sum(1)).tolist()
print(*libraries() - before, sep="\\n")
"""


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_loaded(*first):
    return [Path(line) for line in output_of(sys.executable, "-c", PROGRAM, *first).splitlines()]


def test_loads_only_its_own_libraries_and_the_runtimes():
    loaded = libraries_loaded()
    assert any("libtbb" in path.name and PACKAGE in path.parents for path in loaded)
    others = [
        path
        for path in loaded
        if PACKAGE not in path.parents
        and path.name.partition(".so")[0] not in RUNTIMES
        and ".cpython-" not in path.name
    ]
    assert others == []


def test_runs_beside_another_llvm_and_tbb():
    (llvm,) = (file for file in importlib.metadata.files("llvmlite") if file.suffix == ".so")
    loaded = libraries_loaded(llvm.locate(), "libtbb.so.12")
    assert any("libtbb" in path.name and PACKAGE in path.parents for path in loaded)


def test_exports_only_its_entry_point():
    symbols = output_of("nm", "--dynamic", "--defined-only", tw._core.__file__)
    assert [line.split()[-1] for line in symbols.splitlines()] == ["PyInit__core"]


def test_holds_the_whole_package_and_its_stubs():
    def files(folder):
        patterns = ("*.py", "*.pyi", "py.typed")
        return {path.relative_to(folder) for glob in patterns for path in folder.rglob(glob)}

    assert files(PACKAGE) == files(SOURCE)
    assert importlib.metadata.version("tensorwise") == tw.__version__


@pytest.mark.skipif(not Path("/etc/debian_version").exists(), reason="they come from dpkg")
def test_holds_the_licences():
    files = importlib.metadata.files("tensorwise")
    names = " ".join(file.name for file in files if "licenses" in file.parts and file.size > 500)
    for library in "llvm tbb absl fmt hwy zip zlib rapidjson nanobind robin-map Apache-2.0".split():
        assert library in names
