"""Marks a function as a pass, so that the code it returns can be dumped and verified.

`@compiler_pass(Dialect.PREPARED)` is all that a new pass needs. While nothing observes, a call pays for one test.
"""

from __future__ import annotations

import enum
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

from gufunc.ir.nodes import Body, Buffer, Kernel, Launch, Program, Statement

P = ParamSpec("P")
T = TypeVar("T")
Code = Kernel | Body | Launch | Program


class Dialect(enum.Enum):
    """The part of the IR that a stage may use. `verify.py` lists what each allows."""

    LOWERED = "the front end's kernel"
    COMPOSED = "a kernel that was made from other kernels"
    PREPARED = "a prepared kernel"
    MARKED = "a kernel that is marked for a schedule"
    SCHEDULED = "a row's code under a schedule"
    CPU = "a program for the CPU"
    CUDA = "a program for CUDA"


@dataclass(frozen=True)
class PassResult:
    """What one run of a pass returned."""

    name: str  # of the pass: its module, and its function if that has another name
    dialect: Dialect
    pieces: tuple[Code, ...]  # several if it returned phases, and none if it declined
    buffers: Mapping[str, Buffer] | None  # if the pass was given them or returned them
    changed: bool


observers: list[Callable[[PassResult], None]] = []
_running: ContextVar[object] = ContextVar("the innermost pass", default=None)


def compiler_pass(dialect: Dialect) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """The function returns code in `dialect`: as it is, as the `body` of a record, or in a tuple or list of such."""

    def mark(function: Callable[P, T]) -> Callable[P, T]:
        name = ".".join(dict.fromkeys([function.__module__.rpartition(".")[2], function.__name__.lstrip("_")]))

        @functools.wraps(function)
        def observed(*args: P.args, **keywords: P.kwargs) -> T:
            if not observers or _running.get() is function:  # a recursive call returns only a part
                return function(*args, **keywords)
            token = _running.set(function)
            try:
                result = function(*args, **keywords)
            finally:
                _running.reset(token)
            pieces, given = tuple(_code_in(result)), (*args, *keywords.values())
            changed = not any(pieces == (each,) for each in given if isinstance(each, tuple))
            output = PassResult(name, dialect, pieces, _buffers_in((result, *given)), changed)
            for observer in observers:
                observer(output)
            return result

        return observed

    return mark


def _code_in(result: Any) -> Iterator[Code]:
    if isinstance(result, Kernel | Launch | Program):
        yield result
    elif isinstance(result, Statement):
        yield (result,)  # type: ignore[misc]
    elif isinstance(result, tuple) and all(isinstance(part, Statement) for part in result):
        yield result
    elif isinstance(result, tuple | list):
        for part in result:
            yield from filter(None, _code_in(part))  # an empty tuple in a record need not be a body
    elif hasattr(result, "body"):
        yield result.body


def _buffers_in(values: Iterable[Any]) -> Mapping[str, Buffer] | None:
    """The first table of buffers among `values`, their `buffers`, and those of their `memory`."""
    for value in values:
        table = getattr(getattr(value, "memory", value), "buffers", value)
        if isinstance(table, Mapping) and isinstance(next(iter(table.values()), None), Buffer):
            return table
    return None


def _dump(wanted: list[str], output: PassResult) -> None:
    from gufunc.ir.text import text

    if wanted == ["1"] or set(wanted) & {output.name, *output.name.split(".")}:
        shown = "\n# then\n".join(map(text, output.pieces)) if output.changed else ""
        print(f"# after {output.name}", shown or "# no change", "", sep="\n", file=sys.stderr)


if _wanted := os.environ.get("GUFUNC_DUMP_IR", "").replace(",", " ").split():
    observers.append(functools.partial(_dump, _wanted))
