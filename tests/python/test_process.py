"""Living in one process with other libraries, and across a fork. Each case is a new process."""

import os
import subprocess
import sys

import pytest

OURS = """
import numpy as np
import tensorwise as tw
x = tw.from_lengths(np.ones(2_000_000, np.float32), [1000] * 2000)
def check(k):
    # New code each time, on all threads.
    assert set(tw.compile(f"sum(x) + {k}", disk_cache=False)(x=x).tolist()) == {1000 + k}
check(0)
"""

# Each of these brings threads, and Numba an LLVM, of its own.
THEIRS = """
import numba, numpy as np, pyarrow as pa, pyarrow.compute as pc, torch
def check_theirs(k):
    assert numba.njit(lambda a: a.sum() + k)(np.ones(9)) == 9 + k
    assert torch.ones(1_000_000).sum() == pc.sum(pa.array(np.ones(1_000_000))).as_py()
check_theirs(0)
"""


def run(script):
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=240, env=os.environ
    )
    assert done.returncode == 0, done.stderr
    return done


def test_importing_it_imports_no_optional_library():
    libraries = {"torch", "pyarrow", "polars", "awkward", "pandas", "dask", "tqdm"}
    done = run(f"import sys, tensorwise; print(sys.modules.keys() & {libraries})")
    assert done.stdout == "set()\n"


LOADER = """
check(1); check_theirs(1)
class Batches(torch.utils.data.Dataset):
    def __len__(self): return 4
    def __getitem__(self, k):
        check(2 + k)
        return tw.eval("x[:1] + k", x=x[:2], k=k)
loader = torch.utils.data.DataLoader(
    Batches(), None, num_workers=2, multiprocessing_context="fork", collate_fn=lambda batch: batch
)
assert [batch.tolist() for batch in loader] == [[[1 + k]] * 2 for k in range(4)]
check(9)
"""


@pytest.mark.parametrize("imports", [OURS + THEIRS, THEIRS + OURS], ids=["before", "after"])
def test_beside_torch_numba_and_pyarrow_and_in_a_data_loader(imports):
    run(imports + LOADER)


def test_a_fork_while_other_threads_call_and_compile():
    run(
        OURS
        + """
import itertools, os, signal, sys, threading
stop = False
def work(numbers):
    while not stop:
        check(next(numbers))
sources = itertools.count(), itertools.repeat(0)
threads = [threading.Thread(target=work, args=(numbers,)) for numbers in sources]
for thread in threads:
    thread.start()
statuses = []
for k in range(10):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        tw.set_num_threads(2)
        check(-k)
        sys.exit(tw.get_num_threads() != 1)
    statuses.append(os.waitpid(child, 0)[1])
stop = True
assert statuses == [0] * 10, statuses
"""
    )


def test_exits_quietly_with_values_alive_and_a_thread_in_a_call():
    done = run(
        OURS
        + """
import threading
f = tw.compile("sum(x * w)")
def work():
    while True:
        f(x=x, w=np.ones(1, np.float32))
threading.Thread(target=work, daemon=True).start()
kept = f(x=x, w=1).values
"""
    )
    assert done.stderr == ""
