"""Collects the statements, variables and buffers of one lowering."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gufunc.errors import CompileError, OutsideLanguage, quoting
from gufunc.frontend.interface import Interface
from gufunc.frontend.promotion import Nominal
from gufunc.frontend.ranges import Ranges
from gufunc.frontend.scalars import ONE, ZERO
from gufunc.frontend.temporaries import Ledger
from gufunc.frontend.values import Generator, Index, Scalar, Storage, Value
from gufunc.ir import walk
from gufunc.ir.nodes import (
    INDEX,
    Assign,
    Block,
    Body,
    Const,
    Effect,
    Exit,
    Expr,
    For,
    If,
    Line,
    Op,
    Raise,
    Slot,
    Stmt,
    Var,
    While,
)
from gufunc.ir.ops import FALSE

KERNEL = "kernel"  # the label of the block that a raise leaves

# Statements whose bodies are still lists. A list among them is a place that a later join may fill.
Draft = Any

_SYMBOLIC = frozenset("add sub mul neg min max floordiv wrap".split())
_SYMBOLIC_NODES = 24


class Claim(NamedTuple):
    """The place from which a scratch array has some shape. A test goes there if its lengths have no bound."""

    gap: Draft
    line: Line | None
    storage: Storage
    shape: Index


class Emitter:
    call: Callable[..., Value]  # (callee, *arguments, **keywords), for the library's use
    output_dtypes: Callable[[Any, Interface], tuple[np.dtype, ...]]  # of another gufunc's kernel

    def __init__(self, interface: Interface, stored: set[Hashable]) -> None:
        self.interface = interface
        self.body: Draft = []
        self.line: Line | None = None
        self.site: tuple[Hashable, ...] = ()  # the syntax nodes being lowered, outermost first
        self.active: list[Any] = []  # the functions being inlined
        self.inlined: set[Hashable] = set()  # the sites of the calls to the user's functions
        self.effects = 0  # how many have been emitted, with the draws
        self.draws = 0  # changes to the state of a random generator
        self.generator: Generator | None = None  # the row's own, if the interface is seeded
        self.last_error = ""
        self.ledger = Ledger(stored)
        self.ranges = Ranges()
        self.sizes: set[Var] = set()  # of the core dimensions
        self.mutable: set[Var] = set()  # assigned again while a loop runs
        self.carried: set[Var] = set()  # every variable that has been mutable
        self.definitions: dict[Var, Expr] = {}  # of the variables that one statement assigns
        self.counters: list[Expr | None] = []  # of the enclosing loops; None for a `while`
        self.buffers: list[tuple[Storage, Line | None]] = []
        self.claims: list[Claim] = []
        self.constants: dict[Hashable, Storage] = {}
        self.results: dict[str, list[Nominal]] = {}  # what is stored in each output whose type is inferred
        self._names: dict[str, int] = {KERNEL: 0}

    def outside(self, reason: str, fix: str = "") -> OutsideLanguage:
        fix = fix or "Write it with loops over numbers and arrays; docs/kernels.md lists what a kernel may contain."
        return OutsideLanguage(quoting(reason, self.line, fix))

    def wrong(self, reason: str, fix: str = "") -> CompileError:
        return CompileError(quoting(reason, self.line, fix))

    def name(self, hint: str) -> str:
        name = hint
        while name in self._names:
            self._names[hint] += 1
            name = f"{hint}_{self._names[hint]}"
        self._names[name] = 0
        return name

    def variable(self, hint: str, dtype: np.dtype) -> Var:
        return Var(self.name(hint), dtype)

    def emit(self, statement: Callable[..., Stmt], *fields: Any) -> None:
        self.effects += statement is Effect
        self.body.append(statement(*fields, line=self.line))

    def pin(self, value: Expr, hint: str = "t") -> Expr:
        """An expression that keeps the value that `value` has now, and is cheap to repeat."""
        if self.is_stable(value):
            return value
        variable = self.variable(hint, value.dtype)
        self.emit(Assign, variable, value)
        self.definitions[variable] = value
        if value.dtype == INDEX:
            self.ranges.add_definition(variable, value)
        return variable

    def share(self, value: Expr, hint: str = "t") -> Expr:
        """An expression that is cheap to repeat before anything is next assigned."""
        return value if isinstance(value, Var) else self.pin(value, hint)

    def hold(self, value: Value, hint: str = "t") -> Value:
        """`pin` for any value."""
        if isinstance(value, Scalar):
            return dataclasses.replace(value, expr=self.pin(value.expr, hint))
        if isinstance(value, slice):
            return slice(*self.hold((value.start, value.stop, value.step), hint))
        if isinstance(value, tuple) and not hasattr(value, "names"):
            return type(value)(self.hold(each, hint) for each in value)
        return value

    def is_stable(self, value: Expr) -> bool:
        if isinstance(value, Const | Var):
            return value not in self.mutable
        parts = list(walk.subexpressions(value))
        return len(parts) <= _SYMBOLIC_NODES and all(
            part.dtype == INDEX
            and (part.name in _SYMBOLIC if isinstance(part, Op) else isinstance(part, Const | Var))
            and not (isinstance(part, Var) and part in self.mutable)
            for part in parts
        )

    @contextlib.contextmanager
    def into(self, body: Draft | None = None) -> Iterator[Draft]:
        """Sends statements to `body`, or to a new list."""
        outer, self.body = self.body, [] if body is None else body
        yield self.body
        self.body = outer

    @contextlib.contextmanager
    def at(self, line: Line | None) -> Iterator[None]:
        outer, self.line = self.line, line
        yield
        self.line = outer

    def within(self, function: str | None) -> contextlib.AbstractContextManager[None]:
        """Marks what is emitted as the work of a library function, unless another one has called it."""
        line = self.line
        return self.at(line._replace(function=function) if line and not line.function else line)

    def gap(self) -> Draft:
        """A place here for statements that are not yet known."""
        self.body.append(gap := list[Any]())
        return gap

    def claim(self, storage: Storage, shape: Index) -> None:
        if walk.loads(*storage.shape) or walk.variables(*storage.shape) - self.sizes:
            self.claims.append(Claim(self.gap(), self.line, storage, shape))

    @contextlib.contextmanager
    def when(self, test: Expr) -> Iterator[None]:
        with self.into() as body:
            yield
        self.emit(If, test, body, [])

    @contextlib.contextmanager
    def loop(self, start: Expr, stop: Expr) -> Iterator[Var]:
        start, stop, line = self.pin(start), self.pin(stop), self.line
        counter = self.variable("k", INDEX)
        self.ranges.add_counter(counter, start, stop)
        with self.repeating(counter) as body:
            yield counter
        self.body.append(For(counter, start, stop, body, line=line))

    @contextlib.contextmanager
    def repeating(self, counter: Expr | None) -> Iterator[Draft]:
        self.counters.append(counter)
        with self.ledger.looping(), self.into() as body:
            yield body
        self.counters.pop()

    @contextlib.contextmanager
    def nest(self, shape: Index, always: bool = False) -> Iterator[Index]:
        """A loop for each dimension, though not `always` for one that has a single element."""
        with contextlib.ExitStack() as stack:
            yield tuple(stack.enter_context(self.loop(ZERO, n)) if always or n != ONE else ZERO for n in shape)

    def fail(self, action: Raise, numbers: tuple[Expr, ...]) -> None:
        pieces = (piece if isinstance(piece, str) else "..." for argument in action.arguments for piece in argument)
        self.last_error = f"{action.exception.__name__}: {''.join(pieces)}".partition("\n")[0]
        self.emit(Effect, action, numbers)
        self.emit(Exit, KERNEL)

    def guard(self, failed: Expr, exception: type[BaseException], *message: str | Expr) -> None:
        """Raises where `failed` holds. The message ends with the user's line."""
        if failed == FALSE:
            return
        pieces = [each if isinstance(each, str) else Slot() for each in message]
        with self.when(failed):
            numbers = tuple(each for each in message if not isinstance(each, str))
            self.fail(Raise(exception, ((*pieces, quoting("", self.line)),)), numbers)


def finished(draft: Draft, ending: frozenset[str] = frozenset()) -> Body:
    """The statements of a draft, without idle exits and blocks. `ending` names the blocks that end where it does."""
    flat = list(_flattened(draft))
    if (end := next((k for k, each in enumerate(flat) if isinstance(each, Exit)), None)) is not None:
        ending, flat = (ending, flat[:end]) if flat[end].label in ending else (frozenset(), flat[: end + 1])
    body: list[Stmt] = []
    for position, statement in enumerate(flat):
        last = ending if position == len(flat) - 1 else frozenset()
        match statement:
            case If(test, then, orelse):
                if (branches := (finished(then, last), finished(orelse, last))) != ((), ()):
                    body.append(If(test, *branches, line=statement.line))
            case For() | While():
                body.append(dataclasses.replace(statement, body=finished(statement.body)))
            case Block(label, inner):
                inner = finished(inner, last | {label})
                left = Exit(label) in (each for each in walk.statements(inner) if isinstance(each, Exit))
                body.extend([Block(label, inner, line=statement.line)] if left else inner)
            case _:
                body.append(statement)
    return tuple(body)


def _flattened(draft: Draft) -> Iterator[Draft]:
    for each in draft:
        yield from _flattened(each) if isinstance(each, list) else [each]
