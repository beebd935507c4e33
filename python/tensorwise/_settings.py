"""What holds for the whole process."""

from . import _checks, _core


def set_num_threads(threads: int) -> None:
    """Makes calls use this many threads, or all cores for 0. No result depends on it."""
    _core.set_num_threads(_checks.integer("the number of threads", threads))


def get_num_threads() -> int:
    """How many threads a call would use at most."""
    return _core.get_num_threads()


def release_pooled_memory() -> None:
    """Gives back to the system the freed buffers that are kept for reuse."""
    _core.release_pooled_memory()


def synchronize(device: object = "cuda") -> None:
    """Waits for the calls that are queued on a GPU's current stream."""
    _core.synchronize(str(device))
