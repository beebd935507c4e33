"""Makes a function of the language from its name, parameters and docstring."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

from .calls import apply

P = ParamSpec("P")


def builtin(declared: Callable[P, Any]) -> Callable[P, Any]:
    name = declared.__name__
    signature = inspect.signature(declared)

    @functools.wraps(declared)
    def function(*args: P.args, **kwargs: P.kwargs) -> Any:
        try:
            arguments = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"tw.{name}: {error}") from None
        return apply(name, arguments, len(args))

    function.__module__ = "tensorwise"
    return function
