"""scripts/check-includes accepts what the layers allow and names what they do not."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check-includes"

TREE = {
    "cmake/Library.cmake": "set(TENSORWISE_PUBLIC_HEADERS\n    nested/tensor.h)",
    "nested/tensor.h": "// A tensor.\n#pragma once",
    "nested/status.h": "// Errors. Not\n// installed.\n#pragma once",
    "jit/tensorwise.h": '#include "tensorwise/nested/tensor.h"',
}

# A file, what it includes, and the objection if there is one.
INCLUDES = [
    ("ops/graph.cc", "tensorwise/nested/status.h", None),
    ("jit/cpu/emit.cc", "llvm/IR/Module.h", None),
    ("jit/cpu/emit.cc", "tensorwise/jit/plan.h", None),
    ("bench/main.cc", "tbb/task_arena.h", None),
    ("cli/main.cc", "tensorwise/cli/flags.h", None),
    ("examples/mse.cc", "tensorwise/tensorwise.h", None),
    ("tests/jit/plan_test.cc", "tensorwise/jit/cpu/emit.h", None),
    ("nested/io/json.cc", "tensorwise/ops/graph.h", "nested may not include ops"),
    ("ops/graph.cc", "tensorwise/tensorwise.h", "ops may not include jit"),
    ("jit/plan.cc", "tensorwise/jit/cpu/emit.h", "jit may not include jit/cpu"),
    ("jit/plan.cc", "llvm/IR/Module.h", "LLVM belongs in jit/cpu"),
    ("jit/plan.cc", "oneapi/tbb/task_arena.h", "TBB belongs in"),
    ("jit/plan.cc", "hwy/highway.h", "Highway belongs in jit/cpu"),
    ("jit/plan.cc", "cuda.h", "CUDA belongs in"),
    ("nested/tensor.h", "tensorwise/nested/status.h", "a public header may include only public"),
    ("cli/main.cc", "tensorwise/nested/status.h", None),
    ("cli/main.cc", "tensorwise/ops/graph.h", "cli may include only public headers"),
    ("bench/main.cc", "tensorwise/nested/status.h", "bench may include only public headers"),
    ("cli/main.cc", "../nested/status.h", "our headers are spelt from"),
]

# A file, its text, and the objection.
LISTINGS = [
    ("nested/value.h", "// A value.", "list it in cmake/Library.cmake"),
    ("nested/tensor.h", "// Not installed.", "cmake/Library.cmake lists it"),
    ("jit/tensorwise.h", "", "does not include tensorwise/nested/tensor.h"),
]


class CheckIncludesTest(unittest.TestCase):
    def expect(self, path, text, objection):
        with self.subTest(path=path, text=text), tempfile.TemporaryDirectory() as root:
            for name, contents in {**TREE, path: text}.items():
                Path(root, name).parent.mkdir(parents=True, exist_ok=True)
                Path(root, name).write_text(contents)
            run = subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)
            self.assertEqual(run.returncode, 1 if objection else 0, run.stderr)
            self.assertIn(objection or "", run.stderr)

    def test_includes(self):
        for path, include, objection in INCLUDES:
            self.expect(path, f'#include "{include}"', objection)

    def test_listings(self):
        for path, text, objection in LISTINGS:
            self.expect(path, text, objection)


if __name__ == "__main__":
    unittest.main()
