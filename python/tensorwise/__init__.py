"""Write a NumPy expression for one member; run it, compiled, over all members of a ragged batch.

>>> import tensorwise as tw
>>> x = tw.nested([[1.0, 2.0], [], [3.0]])
>>> tw.eval("sum(x * k)", x=x, k=2).tolist()
[6.0, 0.0, 6.0]
"""

import importlib as _importlib
import typing as _typing

from . import _core, nn
from . import dask as dask
from ._arrow import columns, from_arrow
from ._builtins import *  # noqa: F403  # Not in `__all__`, since `len` and `sum` are among them.
from ._constructors import (
    from_group_ids,
    from_lengths,
    from_offsets,
    from_padded,
    from_parts,
    from_stacked,
    from_torch,
    nested,
)
from ._core import Explanation, ProfileReport, StageProfile
from ._dlpack import cuda_stream
from ._files import list_names, load, save
from ._function import Function
from ._function import compile as compile
from ._function import eval as eval
from ._nested import NestedTensor
from ._settings import get_num_threads, release_pooled_memory, set_num_threads, synchronize
from ._stream import Stream, stream
from ._tensor import Tensor, to_device
from ._tracing.calls import cond
from ._tracing.decorator import tensorwise

__version__: str = _core.version

if _typing.TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        # It imports PyTorch, so it waits until it is asked for.
        if name == "torch":
            return _importlib.import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# Without `compile`, `eval`, `dask` and `torch`, which `import *` must not replace.
__all__ = [
    "Explanation",
    "Function",
    "NestedTensor",
    "ProfileReport",
    "StageProfile",
    "Stream",
    "Tensor",
    "columns",
    "cond",
    "cuda_stream",
    "from_arrow",
    "from_group_ids",
    "from_lengths",
    "from_offsets",
    "from_padded",
    "from_parts",
    "from_stacked",
    "from_torch",
    "get_num_threads",
    "list_names",
    "load",
    "nested",
    "nn",
    "release_pooled_memory",
    "save",
    "set_num_threads",
    "stream",
    "synchronize",
    "tensorwise",
    "to_device",
]
