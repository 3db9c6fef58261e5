"""How the library says what it implements.

A library function is either a plain Python loop, which is inlined like a user's helper, or an intrinsic, which is
called while lowering and builds values itself. In the loops an index is never negative and is never checked.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from gufunc.frontend.frozen import Foreign, Partial
from gufunc.frontend.values import Value

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # by the function that a kernel calls, or by its name if it is foreign
METHODS: dict[str, Callable[..., Any]] = {}  # of arrays and numbers


class Intrinsic:
    """Wraps a function of the emitter and the call's values."""

    def __init__(self, function: Callable[..., Value]) -> None:
        self.function = function
        self.signature = inspect.signature(function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError("an intrinsic can be called only from a kernel")


@dataclass(frozen=True, eq=False)
class Method:
    function: Callable[..., Any]
    owner: Value
    name: str  # of the function that does the same, such as "np.sort"


def implementation(callee: Value) -> Callable[..., Any] | None:
    key = callee.name if isinstance(callee, Foreign) else callee
    return FUNCTIONS.get(key) if isinstance(key, Hashable) else None


def public_name(callee: Value) -> str | None:
    """How a user would name `callee`, if the library implements it."""
    match callee:
        case Method():
            return callee.name
        case Partial():
            return public_name(callee.function)
        case _ if implementation(callee) is None:
            return None
        case Foreign():
            return callee.name.replace("ufunc.", "scipy.special.").replace("numpy.", "np.")
    module = "numpy" if isinstance(callee, np.ufunc) else callee.__module__.lstrip("_")
    return f"{module}.{callee.__name__}".replace("numpy.", "np.").removeprefix("builtins.")


def implements(*functions: Any, method: str | None = None) -> Callable[[Implementation], Implementation]:
    def register(implementation: Implementation) -> Implementation:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        if method:
            METHODS[method] = implementation
        return implementation

    return register


def intrinsic(*functions: Any, method: str | None = None) -> Callable[[Callable[..., Value]], Intrinsic]:
    return lambda function: implements(*functions, method=method)(Intrinsic(function))
