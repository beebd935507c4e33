"""Tests of the command line: cli_test.py build/bin/tensorwise [unittest arguments]."""

import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FILES = {
    "x.jsonl": "[1, 2]\n[]\n[3]\n",
    "x.json": "[[1, 2], [], [3]]",
    "even.jsonl": "[1, 2]\n[3, 4]\n",
    "w.json": "[10, 20]",
    "records.jsonl": '{"x": [1, 2], "k": 2, "name": "a"}\n{"x": [3], "k": 10, "name": null}\n',
    "groups.jsonl": "[[1, 2], []]\n[]\n[[3]]\n",
    "regrouped.jsonl": "[[1, 2]]\n[[]]\n[[3]]\n",
    "grouped_records.jsonl": '{"x": [[1, 2], []], "k": [2, 3]}\n{"x": [[3]], "k": [10]}\n',
    "pi.jsonl": '{"pi": 3}\n{"pi": 4}\n',
    "windows.tw": "\ufeff# twice\r\nd = x + x\r\nsum(d)\r\n",
    "broken.jsonl": "[1]\n\n[2,,]\n",
    "null.jsonl": "[1]\n[null]\n",
}


def members(dtype, values):
    return {"dtype": dtype, "members": values}


def shared(dtype, value):
    return {"dtype": dtype, "value": value}


X = members("int64", [[1, 2], [], [3]])

# The arguments of `eval`, and the results.
ANSWERS = [
    ("x x=x.jsonl", X),
    ("x x=x.json", X),
    (
        "'sum(k * x * x)' x=x.jsonl --dtype x=float64 --shared k=0.5 --grad k --grad x",
        shared("float64", 14.0),
        members("float64", [[1.0, 2.0], [], [3.0]]),
    ),
    ("x=x.jsonl --device cpu --threads=2 x", X),
    ("-x x=x.jsonl", members("int64", [[-1, -2], [], [-3]])),
    ("x=x.jsonl -- --x", X),
    ("'d=x*2;sum(d)' x=x.jsonl", members("int64", [6, 0, 6])),
    ("x=x.jsonl --program windows.tw", members("int64", [6, 0, 6])),
    ("'sum(x), batch_sum(sum(x))' x=x.jsonl", members("int64", [3, 0, 3]), shared("int64", 6)),
    ("x x=x.jsonl --dtype x=float32", members("float32", [[1.0, 2.0], [], [3.0]])),
    ("x x=x.jsonl --ragged x=0", X),
    ("x*w x=even.jsonl --shared w=w.json --ragged x=none", members("int64", [[10, 40], [30, 80]])),
    ("'batch_sum(x)' x=even.jsonl --ragged x=", shared("int64", [4, 6])),
    ("x*k x=x.jsonl --dtype x=int8 --shared k=2", members("int8", [[2, 4], [], [6]])),
    (
        "x*k x=x.jsonl --dtype x=int8 --shared k=2 --dtype k=int16",
        members("int16", [[2, 4], [], [6]]),
    ),
    ("k --shared k=True", shared("bool", True)),
    ("k --shared k=-3", shared("int64", -3)),
    ("k --shared k=+1_000", shared("int64", 1000)),
    ("k --shared k=-0x10", shared("int64", -16)),
    ("k --shared k=1e-3", shared("float64", 0.001)),
    ("k --shared k=.5", shared("float64", 0.5)),
    ("k --shared k=-inf", shared("float64", float("-inf"))),
    ("k --shared k=nan", shared("float64", float("nan"))),
    ("k --shared k=0.1 --dtype k=float32", shared("float32", 0.10000000149011612)),
    ("'sum(x) * k' --from records.jsonl", members("int64", [6, 30])),
    ("'sum(x) * k' --from records.jsonl --shared k=-1", members("int64", [-3, -3])),
    ("k --from records.jsonl --dtype k=uint8 --dtype x=float32", members("uint8", [2, 10])),
    ("x x=records.jsonl", members("int64", [[1, 2], [3]])),
    ("y=records.jsonl:k y", members("int64", [2, 10])),
    ("w --shared w=records.jsonl:k", shared("int64", [2, 10])),
    ("pi --from pi.jsonl", members("int64", [3, 4])),
    ("'k > pi' --from records.jsonl", members("bool", [False, True])),
]

GROUPED_ANSWERS = [
    ("x x=groups.jsonl --groups x=1", members("int64", [[[1, 2], []], [], [[3]]])),
    ("x*2 x=groups.jsonl --groups x=2", members("int64", [[[2, 4], []], [], [[6]]])),
    (
        "'sum(x), batch_sum(sum(x))' x=groups.jsonl --groups x=1",
        members("int64", [[3, 0], [], [3]]),
        shared("int64", 6),
    ),
    (
        "'sum(x) * k' --from grouped_records.jsonl --groups x=1 --groups k=1",
        members("int64", [[6, 0], [30]]),
    ),
    ("'keep(len(x) > 0); sum(x)' x=groups.jsonl --groups x=1", members("int64", [[3], [], [3]])),
]

# All the arguments, and words of the message.
BAD_USAGE = [
    ("", "no command"),
    ("evaluate x", "unknown command"),
    ("eval", "no program"),
    ("explain x=x.jsonl", "no program"),
    ("eval x --program windows.tw", "--program"),
    ("eval x=x.npz:a", "no program"),
    ("eval x x.jsonl", "NAME=FILE"),
    ("eval x x=", "NAME=FILE"),
    ("eval x x=x.jsonl --shared x=1", "twice"),
    ("eval x x=x.jsonl --fast", "unknown flag '--fast'"),
    ("eval x x=x.jsonl --threads", "needs a value"),
    ("eval x x=x.jsonl -o --json", "needs a value"),
    ("eval x x=x.jsonl --threads 0", "positive"),
    ("eval x x=x.jsonl --threads two", "positive"),
    ("eval x x=x.jsonl --device tpu", "cpu or cuda"),
    ("eval x x=x.jsonl --dtype x=float", "float32"),
    ("eval x x=x.jsonl --dtype float32", "NAME=TYPE"),
    ("eval x x=x.jsonl --dtype y=float32", "'y'"),
    ("eval x x=x.jsonl --ragged x=0,a", "0,a"),
    ("eval w --shared w=w.json --ragged w=0", "shared"),
    ("eval x x=x.jsonl --groups 1", "NAME=LEVELS"),
    ("eval x x=x.jsonl --groups x=17", "0 to 16"),
    ("eval x x=x.jsonl --groups y=1", "--groups names 'y'"),
    ("eval w --shared w=w.json --groups w=1", "--groups names 'w', which is shared"),
    ("eval x --from a.jsonl --from b.jsonl", "twice"),
]

FAILURES = [
    ("eval 'sum((x)' x=x.jsonl", "^"),
    ("eval x+bias x=x.jsonl", "bias"),
    ("eval --program missing.tw", "missing.tw: No such file"),
    ("eval x x=missing.jsonl", "missing.jsonl: No such file"),
    ("eval x x=2", "--shared x=2"),
    ("eval x x=broken.jsonl", "broken.jsonl:3:"),
    ("explain x x=null.jsonl", "null.jsonl:2: member 1"),
    ("eval x x=x.jsonl --dtype x=bool", "2 does not fit bool"),
    ("eval x x=x.jsonl --ragged x=none", "x.jsonl:2: member 1"),
    ("eval x x=x.jsonl --groups x=2", "x.jsonl:1: member 0: expected an array for a group"),
    (
        "eval x+y x=groups.jsonl y=regrouped.jsonl --groups x=1 --groups y=1",
        "group 0: x has length 2 but y has length 1",
    ),
    ("eval x --from records.jsonl --groups y=1", "--groups names 'y'"),
    ("eval w --shared w=x.json", "not rectangular"),
    ("eval k --shared k=300 --dtype k=uint8", "300 does not fit uint8"),
    ("eval y --from records.jsonl", "no field 'y'"),
    ("eval y y=records.jsonl", "one of [x, k, name], as in y=records.jsonl:x, or use --from"),
    ("eval x x=x.jsonl -o out.npy", "use .npz or .safetensors"),
    ("eval name --from records.jsonl", "found a string"),
    ("eval x --from records.jsonl --dtype y=int8", "'y'"),
    ("eval x x=x.jsonl --device cuda", "no CUDA"),
    ("eval x x=x.jsonl -o missing/out.json", "cannot write missing/out.json"),
]


class CommandLineTest(unittest.TestCase):
    tool = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        for name, text in FILES.items():
            (self.folder / name).write_bytes(text.encode())

    def call(self, arguments, status=0, **options):
        done = subprocess.run(
            [self.tool, *shlex.split(arguments)],
            cwd=self.folder,
            text=True,
            timeout=120,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def check_answers(self, rows):
        for arguments, *results in rows:
            with self.subTest(arguments):
                got = json.loads(self.call(f"eval --json {arguments}").stdout)
                # As text, since NaN equals nothing and 1 equals 1.0.
                self.assertEqual(json.dumps(got), json.dumps(results))

    def test_answers(self):
        self.check_answers(ANSWERS)

    def test_results_keep_their_groups(self):
        self.check_answers(GROUPED_ANSWERS)

    def test_refusals(self):
        for status, rows in ((2, BAD_USAGE), (1, FAILURES)):
            for arguments, words in rows:
                with self.subTest(arguments):
                    done = self.call(arguments, status)
                    message, usage, _ = done.stderr.partition("usage:")
                    self.assertIn(words, message)
                    self.assertEqual(bool(usage), status == 2)
                    self.assertEqual(done.stdout, "")

    def test_help(self):
        for arguments in ("--help", "-h", "eval --help"):
            self.assertIn("--ragged NAME=AXES", self.call(arguments).stdout)

    def test_version(self):
        self.assertRegex(self.call("--version").stdout, r"^tensorwise \d+\.\d+\.\d+\n$")

    def test_readable_form(self):
        done = self.call("eval 'sum(x), batch_sum(sum(x))' x=x.jsonl")
        self.assertEqual(done.stdout, "3 members of int64: [3, 0, 3]\nint64: 6\n")

    def test_reads_a_pipe(self):
        done = self.call("eval x x=/dev/stdin --json", input=FILES["x.jsonl"])
        self.assertEqual(json.loads(done.stdout), [X])

    def test_output_file_is_replaced_only_on_success(self):
        out = self.folder / "out.json"
        out.write_text("old")
        out.chmod(0o640)
        (self.folder / "link.json").symlink_to("out.json")
        self.call("eval x x=null.jsonl -o out.json", status=1)
        self.assertEqual(out.read_text(), "old")
        self.assertEqual(self.call("eval x x=x.jsonl -o link.json").stdout, "")
        self.assertEqual(json.loads(out.read_text()), [X])
        self.assertEqual(out.stat().st_mode & 0o777, 0o640)
        self.assertEqual(set(os.listdir(self.folder)), {*FILES, "out.json", "link.json"})

    def test_one_output_feeds_the_next(self):
        for out in ("out.safetensors", "out.npz", "out.json", "out.jsonl"):
            dtype = "int64" if out == "out.jsonl" else "int8"
            self.call(f"eval x x=x.jsonl --dtype x=int8 -o {out}")
            self.call(f"eval -x x={out} -o {out}")
            self.check_answers([(f"-x x={out}", members(dtype, X["members"]))])
            self.call(f"eval 'x, sum(x)' x=x.jsonl -o {out}")
            product = members("int64", [[3, 6], [], [9]])
            self.check_answers(
                [
                    (f"result_0*result_1 --from {out}", product),
                    (f"x x={out}:result_0", X),
                ]
            )
        for out in ("out.safetensors", "out.npz", "out.json", "out.npy"):
            self.call(f"eval 'batch_sum(x)' x=even.jsonl --ragged x=none -o {out}")
            self.check_answers(
                [
                    (f"w --shared w={out}", shared("int64", [4, 6])),
                    (f"x x={out} --dtype x=float32", members("float32", [4.0, 6.0])),
                ]
            )

    def test_a_pipe_may_carry_any_format(self):
        for out in ("out.safetensors", "out.npz", "out.json"):
            self.call(f"eval x x=x.jsonl -o {out}")
            read, write = os.pipe()
            with open(write, "wb") as pipe:
                pipe.write((self.folder / out).read_bytes())
            with open(read, "rb") as pipe:
                done = self.call("eval x x=/dev/stdin --json", stdin=pipe)
            self.assertEqual(json.loads(done.stdout), [X])

    def test_a_file_that_cannot_grow_is_an_error(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

        done = self.call("eval x x=x.json -o x.json", status=1, preexec_fn=limit)
        self.assertIn("cannot write x.json: File too large", done.stderr)
        self.assertEqual((self.folder / "x.json").read_text(), FILES["x.json"])
        self.assertEqual(set(os.listdir(self.folder)), set(FILES))

    def test_output_to_a_pipe(self):
        os.mkfifo(self.folder / "pipe")
        reader = os.open(self.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, reader)
        self.call("eval x x=x.jsonl -o pipe")
        self.assertEqual(json.loads(os.read(reader, 1000)), [X])

    def test_failure_to_print_is_an_error(self):
        with open(self.folder / "x.json") as read_only:
            done = self.call("eval x x=x.jsonl", status=1, stdout=read_only)
        self.assertIn("cannot write", done.stderr)

    def test_profile_goes_to_standard_error(self):
        done = self.call("eval 'sum(x)' x=x.jsonl --json --profile")
        self.assertEqual(json.loads(done.stdout), [members("int64", [3, 0, 3])])
        self.assertIn("GB/s", done.stderr)

    def test_the_kernel_cache_changes_no_result(self):
        cache = self.folder / "cache"

        def check(_=None):
            environment = {**os.environ, "TENSORWISE_CACHE_DIR": str(cache)}
            done = self.call("eval 'sum(x * 3)' x=x.jsonl --json", env=environment)
            self.assertEqual(json.loads(done.stdout), [members("int64", [9, 0, 9])])

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(check, range(4)))
        (entry,) = cache.glob("*/*")
        whole, inode = entry.read_bytes(), entry.stat().st_ino
        check()
        self.assertEqual(entry.stat().st_ino, inode, "a hit writes no new file")
        for damaged in (b"", whole[:-100], whole[:-2000] + bytes(2000)):
            entry.write_bytes(damaged)
            check()
            self.assertEqual(entry.read_bytes(), whole)

    def test_explain_takes_the_same_arguments_and_writes_no_file(self):
        done = self.call("explain 'sum(x)' x=x.jsonl --json --profile --threads 1 -o out.json")
        self.assertIn("launch", done.stdout)
        self.assertFalse((self.folder / "out.json").exists())


if __name__ == "__main__":
    CommandLineTest.tool = os.path.abspath(sys.argv.pop(1))
    unittest.main()
