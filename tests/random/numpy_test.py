"""The interpreter's results for hostile programs, against NumPy's on each member.

    numpy_test.py build/bin/write_hostile_cases

TENSORWISE_TEST_SEEDS=FIRST:COUNT chooses the programs, as it does for random_test.
"""

import json
import subprocess
import sys
import warnings
from collections import Counter

import numpy as np
import oracle


def arrays(items):
    return [np.frombuffer(bytes.fromhex(data), t).reshape(shape) for t, shape, data in items]


def agree(ours, theirs, tolerance):
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return False
    if ours.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    return np.allclose(ours, theirs, tolerance, tolerance, equal_nan=True)


def verdict(line):
    # NumPy rounds these after each step, or lacks them.
    if "float16" in line:
        return "skipped: 16-bit floats"
    case = json.loads(line)
    nested = {name: arrays(items) for name, items in case["nested"].items()}
    shared = {name: arrays(items)[0] for name, items in case["shared"].items()}
    results = [arrays(items) for items in case["results"]]
    try:
        wanted = oracle.run(case["program"], nested, shared)
    except oracle.NoMembersError:
        return "skipped: no members"
    except Exception as error:
        print(f"seed {case['seed']}: NumPy raises {error!r}\n{case['program']}\n")
        return "differ"
    for index, (ours, theirs) in enumerate(zip(results, wanted, strict=True)):
        # A shared result is the same for every member.
        each = zip(ours * len(theirs) if len(ours) == 1 else ours, theirs, strict=True)
        for member, (a, b) in enumerate(each):
            if not agree(a, b, case["tolerance"]):
                print(f"seed {case['seed']}, result {index}, member {member}:\n{case['program']}")
                print({name: members[member] for name, members in nested.items()} | shared)
                print(f"gives {a!r}, and in NumPy {b!r}\n")
                return "differ"
    return "agree"


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)
    with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True) as writer:
        verdicts = Counter(map(verdict, writer.stdout))
    print(f"batches: {dict(verdicts)}")
    sys.exit(writer.returncode or verdicts["differ"] > 0 or verdicts["agree"] == 0)
