"""Getting the peers and tensorwise-bench ready to run."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VENV = ROOT / "build/venv"


def run_or_exit(*command: str | Path) -> None:
    """Its output goes to standard error, since standard output may be JSON."""
    if subprocess.run(command, stdout=sys.stderr).returncode != 0:
        sys.exit(f"{sys.argv[0]}: this failed: {' '.join(map(str, command))}")


def require(*packages: str) -> None:
    """Returns if the packages can be imported. If not, restarts the script where they can."""
    missing = [package for package in packages if importlib.util.find_spec(package) is None]
    if not missing:
        return
    if Path(sys.prefix).resolve() == VENV.resolve():
        sys.exit(f"{VENV} lacks {', '.join(missing)}: run this with another Python to add them")
    print(f"Cannot import {', '.join(missing)}, so using {VENV} (some GB)", file=sys.stderr)
    run_or_exit(ROOT / "scripts/build-python")
    python = VENV / "bin/python"
    extra = ["--requirement", str(ROOT / "pyproject.toml"), "--extra", "bench"]
    run_or_exit(VENV / "bin/uv", "pip", "install", "--quiet", "--python", python, *extra)
    os.execv(python, [str(python), *sys.argv])


def use_threads(threads: int) -> None:
    """The peers read these when they are imported."""
    for name in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
        os.environ[f"{name}_NUM_THREADS"] = str(threads)
    os.environ["POLARS_MAX_THREADS"] = str(threads)


def build_bench() -> Path:
    run_or_exit(ROOT / "scripts/build", "tensorwise-bench")
    return ROOT / "build/bin/tensorwise-bench"
