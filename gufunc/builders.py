"""The three ways to make a ufunc: `GUFuncVectorize`, `guvectorize` and `vectorize`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from gufunc.calls.layout import Layout, parse_layout
from gufunc.calls.signatures import Overload, fit, parse_signature
from gufunc.elementwise import ElementwiseUFunc
from gufunc.frontend.capture import as_kernel, capture, name_of
from gufunc.frontend.jitted import is_numbas
from gufunc.frontend.methods import function_of, signature_of
from gufunc.options import Options
from gufunc.ufunc import Definition, GeneralizedUFunc

Kernel = Callable[..., Any]

# Numba's options that change nothing here: all code is compiled, releases the GIL and may write to its inputs.
_IGNORED = ("nopython", "nogil", "writable_args")


class GUFuncVectorize:
    """Collects the signatures of a kernel over one row, and builds a ufunc from them."""

    def __init__(self, func: Kernel, signature: str, identity: Any = None, **options: Any) -> None:
        self._function = func
        self._layout = parse_layout(signature)
        self._options = _read_options(options)
        self._identity = _read_identity(identity)
        self._returns = _returns_results(func, self._layout)
        self._overloads: list[Overload] = []

    def add(self, signature: Any) -> None:
        """Adds an overload: a string such as `"void(float32[:], float32[:])"`, or a tuple of Numba's types."""
        overload = fit(parse_signature(signature), self._layout, self._returns)
        if overload not in self._overloads:
            self._overloads.append(overload)

    def build_ufunc(self) -> GeneralizedUFunc:
        """The ufunc, with the overloads added so far. With none, each call's types make their own."""
        return GeneralizedUFunc(self._definition(), self._function)

    def _definition(self) -> Definition:
        function, overloads = self._function, tuple(self._overloads)
        kernel = capture(function) if overloads else function
        return Definition(
            name_of(function), function.__doc__, kernel, self._layout, overloads, self._options, self._identity
        )


def guvectorize(*args: Any, **options: Any) -> Callable[[Kernel], GeneralizedUFunc]:
    """`@guvectorize(signatures, layout)` or `@guvectorize(layout)` makes a ufunc of a kernel over one row."""
    if len(args) not in (1, 2) or not isinstance(args[-1], str):
        raise TypeError("write @guvectorize(layout) or @guvectorize(signatures, layout), with a layout like '(n)->()'")

    def decorate(function: Kernel) -> GeneralizedUFunc:
        builder = GUFuncVectorize(function, args[-1], **options)
        for signature in _listed(args[0]) if len(args) == 2 else ():
            builder.add(signature)
        return builder.build_ufunc()

    return decorate


def vectorize(signatures: Any = None, /, **options: Any) -> Any:
    """`@vectorize` or `@vectorize(signatures)` makes a ufunc of a function that takes scalars and returns one."""

    def decorate(given: Kernel, listed: list[Any]) -> GeneralizedUFunc:
        function = given
        nin, most = _parameters(function)
        if listed and nin < (declared := len(parse_signature(listed[0]).arguments)) <= most:
            function, nin = _requiring(function, declared - nin), declared
        if nin == 0:
            raise TypeError(f"{name_of(function)} needs a parameter without a default for each input")
        builder = GUFuncVectorize(function, ",".join(["()"] * nin) + "->()", **options)
        for signature in listed:
            builder.add(signature)
        return ElementwiseUFunc(builder._definition(), given)

    if callable(signatures) and not is_numbas(signatures) or function_of(signatures):  # Numba's types are callable too
        return decorate(signatures, [])
    return lambda function: decorate(function, _listed(signatures))


def _listed(signatures: Any) -> list[Any]:
    """One signature may stand for a list of one."""
    if signatures is None:
        return []
    if isinstance(signatures, list):
        return signatures
    if isinstance(signatures, tuple) and all(
        isinstance(s, str | tuple) or hasattr(s, "return_type") for s in signatures
    ):
        return list(signatures)
    return [signatures]


def _requiring(function: Kernel, count: int) -> Kernel:
    """`function` without its first `count` defaults, for parameters that a signature makes inputs."""
    kernel = as_kernel(function)
    plain: Any = function_of(kernel)
    twin = FunctionType(
        plain.__code__, plain.__globals__, name_of(function), plain.__defaults__[count:], plain.__closure__
    )
    twin.__kwdefaults__ = plain.__kwdefaults__
    return MethodType(twin, kernel.__self__) if isinstance(kernel, MethodType) else twin


def _read_options(given: dict[str, Any]) -> Options:
    known = [field.name for field in dataclasses.fields(Options)]
    for name in given:
        if name not in (*known, *_IGNORED):
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(known)} and identity")
    options = {name: value for name, value in given.items() if name in known and value is not None}
    if isinstance(flags := options.get("fastmath"), set | dict):
        options["fastmath"] = frozenset(flag for flag in flags if isinstance(flags, set) or flags[flag])
    return Options(**options)


def _read_identity(identity: Any) -> Any:
    if isinstance(identity, str) and identity != "reorderable":
        raise ValueError(f"identity= is a number, 'reorderable' or None, not {identity!r}")
    return identity


def _parameters(function: Kernel) -> tuple[int, float]:
    """The least and the most arguments that a kernel takes by position."""
    parameters = signature_of(as_kernel(function)).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    return sum(p.default is p.empty for p in named), float("inf") if variadic else len(named)


def _returns_results(function: Kernel, layout: Layout) -> bool:
    least, most = _parameters(function)
    nin, nout = len(layout.inputs), len(layout.outputs)
    if least != nin and not least <= nin + nout <= most:
        raise TypeError(
            f"{name_of(function)} takes {least} parameters, but layout {layout.text} has {nin} inputs and {nout} "
            "outputs; give the kernel a parameter for each, or for each input if it returns its results"
        )
    return least == nin and nout > 0
