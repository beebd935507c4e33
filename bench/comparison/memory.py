"""This process's resident memory, from Linux."""

import re
from pathlib import Path


def megabytes(field: str) -> float:
    """`field` is VmRSS for the present figure, or VmHWM for the peak."""
    return (
        int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1.024e-3
    )
