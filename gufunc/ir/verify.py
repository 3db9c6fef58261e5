"""Checks the invariants that `nodes.py` and `ops.py` state. The tests run it after every pass, and users never do."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from gufunc.ir import nodes, ops, walk
from gufunc.ir.nodes import (
    BOOL,
    INDEX,
    Body,
    Buffer,
    Const,
    Expr,
    Fold,
    For,
    Kernel,
    Launch,
    Load,
    Op,
    Program,
    Space,
    Var,
)
from gufunc.ir.passes import Code, Dialect, PassResult
from gufunc.ir.signatures import misuse
from gufunc.ir.text import text
from gufunc.ir.uniformity import Divergent, require_convergence

_KERNELS = {Dialect.LOWERED, Dialect.COMPOSED}
_SERIAL = _KERNELS | {Dialect.PREPARED}  # here a counter names its loop
_PROGRAMS = {Dialect.CPU, Dialect.CUDA}
_SCHEDULED = _PROGRAMS | {Dialect.SCHEDULED}
_STRUCTURED = set(Dialect) - {Dialect.LOWERED}

# The dialects that may use a statement, a mark on a loop, an operation or a space. All may use what is not listed.
_ALLOWED_IN: dict[str, set[Dialect]] = {
    **dict.fromkeys(("Block", "Exit"), _KERNELS),
    **dict.fromkeys(("Break", *ops.INDEXING - {"wrap"}), _STRUCTURED),
    "folds": {Dialect.MARKED, Dialect.SCHEDULED},
    **dict.fromkeys(("step", "unroll", "Copy", "thread", "block", "PRIVATE", "SHARED", "WORKSPACE"), _SCHEDULED),
    **dict.fromkeys(("Barrier", *ops.SHUFFLES), {Dialect.SCHEDULED, Dialect.CUDA}),
    "blend": _SCHEDULED,
    **dict.fromkeys(("vector", "Transpose"), {Dialect.SCHEDULED, Dialect.CPU}),
    "Atomic": {Dialect.MARKED, Dialect.SCHEDULED, Dialect.CUDA},
    **dict.fromkeys(("Sort", "Select", "SCRATCH"), set(Dialect) - _PROGRAMS),
}
_WIDEST_COPY = 16  # bytes


class Malformed(AssertionError):
    """The IR breaks an invariant, which is a fault of the compiler."""


def verify(code: Code, dialect: Dialect, buffers: Mapping[str, Buffer] | None = None) -> None:
    """A kernel or a program declares its buffers. For other code without `buffers`, their uses need only agree."""
    if isinstance(code, Kernel | Program):
        buffers = {buffer.name: buffer for buffer in code.buffers}
    verifier = _Verifier(dialect, buffers)
    if isinstance(code, Kernel):
        verifier.kernel(code)
    elif isinstance(code, Program):
        verifier.program(code)
    elif isinstance(code, Launch):
        verifier.launch(code)
    else:
        verifier.whole(code)


def verify_output(output: PassResult) -> None:
    """An observer for `passes.observers`."""
    try:
        for code in output.pieces:
            verify(code, output.dialect, output.buffers)
    except Malformed as error:
        raise Malformed(f"after {output.name}: {error}") from None


@dataclass(frozen=True)
class _Scope:
    """What encloses a statement."""

    labels: frozenset[str] = frozenset()
    counters: frozenset[str] = frozenset()
    bounds: frozenset[str] = frozenset()  # the variables and buffers that the loops' bounds read
    in_loop: bool = False


class _Verifier:
    def __init__(self, dialect: Dialect, buffers: Mapping[str, Buffer] | None) -> None:
        self.dialect, self.buffers = dialect, buffers
        self.variables: dict[str, np.dtype] = {}
        self.arrays: dict[str, tuple[np.dtype, int]] = {}  # the dtype and rank of each buffer that has been met
        self.counters: set[str] = set()  # of all loops, where a counter names its loop
        self.given: set[str] = set()  # the sizes or the parameters
        self.scope = _Scope()
        self.statement: nodes.Stmt | None = None

    def kernel(self, kernel: Kernel) -> None:
        spaces = [buffer.space for buffer in kernel.buffers]
        if Space.OPERAND in spaces[spaces.count(Space.OPERAND) :]:
            self._fail("the operands must come first among the buffers")
        self._declarations(kernel.buffers)
        operands = [buffer for buffer in kernel.buffers if buffer.space is Space.OPERAND]
        self.given = {var.name for buffer in operands for var in walk.variables(*buffer.shape)}
        fixed = {buffer.name for buffer in operands if not buffer.shape} - walk.written(kernel.body)
        for buffer in kernel.buffers:
            sizes = all(var.name.endswith(nodes.size("").name) for var in walk.variables(*buffer.shape))
            if not sizes or any(load.buffer not in fixed for load in walk.loads(*buffer.shape)):
                self._fail(f"the shape of {buffer.name} may read only sizes, and `()` inputs that are never written")
        self.whole(kernel.body)
        if both := self.variables.keys() & {buffer.name for buffer in kernel.buffers}:
            self._fail(f"{min(both)} names both a variable and a buffer")

    def program(self, program: Program) -> None:
        self._declarations(program.buffers)
        self.given = {var.name for var in program.parameters}
        for var in program.parameters:
            self._expression(var)
        hosted = [value for launch in program.launches for value in (launch.blocks, launch.doubling) if value]
        hosted += [buffer.shape[0] for buffer in program.buffers if buffer.space is Space.WORKSPACE]
        for value in hosted:
            if walk.loads(value) or not walk.variables(value) <= set(program.parameters):
                self._fail(f"the host computes `{text(value)}`, which must follow from the parameters")
        for launch in program.launches:
            self.launch(launch)

    def launch(self, launch: Launch) -> None:
        self._require(launch.blocks, INDEX, "the number of blocks")
        if not 1 <= launch.threads <= (1024 if self.dialect is Dialect.CUDA else 1):
            self._fail(f"{self.dialect.value} cannot have {launch.threads} threads in a block")
        self.whole(launch.body)
        private = {name for name, buffer in (self.buffers or {}).items() if buffer.space is Space.PRIVATE}
        try:
            require_convergence(launch, private)
        except Divergent as error:
            self.statement = error.statement
            self._fail(str(error))

    def whole(self, body: Body) -> None:
        for loop in walk.loops(body) if self.dialect in _SERIAL else ():
            if loop.counter.name in self.counters:
                self._fail(f"two loops have the counter {loop.counter.name}")
            self.counters.add(loop.counter.name)
        self._body(body, _Scope())
        self.statement = None

    def _fail(self, reason: str) -> NoReturn:
        if self.statement is None:
            raise Malformed(reason)
        line = f" (line {self.statement.line.number})" if self.statement.line else ""
        raise Malformed(f"{reason}, in `{text(self.statement).splitlines()[0]}`{line}")

    def _allow(self, construct: str) -> None:
        if construct in _ALLOWED_IN and self.dialect not in _ALLOWED_IN[construct]:
            self._fail(f"`{construct}` has no place in {self.dialect.value}")

    def _declarations(self, buffers: tuple[Buffer, ...]) -> None:
        for position, buffer in enumerate(buffers):
            if any(other.name == buffer.name for other in buffers[:position]):
                self._fail(f"two buffers have the name {buffer.name}")
            self._allow(buffer.space.name)
            for length in buffer.shape:
                self._require(length, INDEX, f"a length of {buffer.name}")
            constant = all(isinstance(length, Const) for length in buffer.shape)
            if buffer.space in (Space.CONSTANT, Space.PRIVATE, Space.SHARED) and not constant:
                self._fail(f"the size of the {buffer.space.name.lower()} buffer {buffer.name} must be constant")

    def _body(self, body: Body, scope: _Scope) -> None:
        for statement in body:
            self.statement, self.scope = statement, scope
            self._allow(type(statement).__name__)
            self._statement(statement, scope)

    def _statement(self, statement: nodes.Stmt, scope: _Scope) -> None:
        match statement:
            case nodes.Assign(var, value):
                if var.name in self.counters or var.name in scope.counters or var.name in self.given:
                    self._fail(f"{var.name} is a counter, a size or a parameter, and must not be assigned")
                self._changes(var.name)
                self._expression(var)
                self._require(value, var.dtype, "the value", may_shuffle=True)
            case nodes.Store(buffer, _, value):
                self._changes(buffer)
                self._expression(walk.target(statement))
                self._expression(value)
                if isinstance(statement, nodes.Atomic):
                    self._atomic(statement)
            case nodes.If(test, then, orelse):
                self._require(test, BOOL, "the test")
                self._body(then + orelse, scope)
            case For():
                self._loop(statement, scope)
            case nodes.While(body):
                self._body(body, replace(scope, in_loop=True))
            case nodes.Block(label, body):
                if label in scope.labels:
                    self._fail("an enclosing block has the same label")
                self._body(body, replace(scope, labels=scope.labels | {label}))
            case nodes.Exit(label) if label not in scope.labels:
                self._fail("no enclosing block has this label")
            case nodes.Break() if not scope.in_loop:
                self._fail("there is no loop to leave")
            case nodes.Effect():
                self._effect(statement)
            case nodes.Copy():
                self._copy(statement)
            case nodes.Sort() | nodes.Select():
                self._ordering(statement)
            case nodes.Barrier(mask) if mask is not None:
                self._require(mask, INDEX, "the mask")
            case _ if not isinstance(statement, nodes.Statement):
                raise Malformed(f"a {type(statement).__name__} stands in place of a statement")

    def _changes(self, name: str) -> None:
        if name in self.scope.bounds:
            self._fail(f"the body of a loop changes {name}, which its bounds read")
        if self.buffers and name in self.buffers and self.buffers[name].space is Space.CONSTANT:
            self._fail(f"{name} is a constant")

    def _loop(self, loop: For, scope: _Scope) -> None:
        bounds, counter = walk.operands(loop), loop.counter.name
        for bound in bounds:
            self._require(bound, INDEX, "a bound")
        marks = {"step": loop.step != Const(1, INDEX), "unroll": loop.unroll, "folds": loop.folds is not None}
        marks["vector"] = loop.vector
        for mark in filter(marks.get, marks):
            self._allow(mark)
        if isinstance(loop.step, Const) and loop.step.value <= 0:
            self._fail("the step must be positive")
        if loop.unroll and not all(isinstance(bound, Const) for bound in bounds):
            self._fail("an unrolled loop must have constant bounds")
        if counter in scope.counters:
            self._fail(f"an enclosing loop has the counter {counter}")
        read = {var.name for var in walk.variables(*bounds)} | {load.buffer for load in walk.loads(*bounds)}
        self.scope = inner = _Scope(scope.labels, scope.counters | {counter}, scope.bounds | read, in_loop=True)
        self._changes(counter)
        self._require(loop.counter, INDEX, "the counter")
        for fold in loop.folds or ():
            self._fold(fold)
        self._body(loop.body, inner)
        for fold in loop.folds or ():
            self._body(fold.combine + fold.limit, _Scope())

    def _fold(self, fold: Fold) -> None:
        if not len(fold.state) == len(fold.seed) == len(fold.other):
            self._fail("a fold must have a seed and an `other` for each variable of its state")
        for var, seed, other in zip(fold.state, fold.seed, fold.other):
            self._expression(var)
            self._require(seed, var.dtype, f"the seed of {var.name}")
            self._require(other, var.dtype, f"the `other` of {var.name}")
        if bins := fold.bins:
            self._require(bins.count, INDEX, "the number of bins")
            if not len(fold.state) == len(bins.buffers) == len(bins.storage):
                self._fail("bins must have a buffer and storage for each variable of the state")
            for var, name, place in zip(fold.state, bins.buffers, bins.storage):
                self._require(place, var.dtype, f"the storage of {var.name}")
                self.arrays[name] = bins.word if bins.atomic else var.dtype, 1

    def _effect(self, effect: nodes.Effect) -> None:
        for argument in effect.args:
            self._expression(argument)
        match effect.action:
            case nodes.Raise(_, arguments):
                needed = sum(map(_slots, arguments))
                is_tied = self.dialect is Dialect.SCHEDULED and len(effect.args) > needed  # to its row already
                needed += is_tied or self.dialect in _PROGRAMS
            case nodes.Print(pieces):
                needed = _slots(pieces)
            case nodes.Call(_, ranks):
                needed = sum(1 + 2 * rank for rank in ranks) if self.dialect in _PROGRAMS else 0
        if len(effect.args) != needed:
            self._fail(f"the effect has {len(effect.args)} arguments, and needs {needed}")

    def _atomic(self, atomic: nodes.Atomic) -> None:
        dtype = atomic.value.dtype
        if atomic.operation not in ops.ATOMIC or dtype.kind not in "biu":
            self._fail(f"there is no atomic {atomic.operation} of {dtype}")
        if self.dialect is Dialect.CUDA and dtype.itemsize < 4:
            self._fail("the hardware's atomics have 32 or 64 bits")

    def _copy(self, copy: nodes.Copy) -> None:
        self._changes(copy.target)
        dtype, _ = self._array(copy.target) or self._array(copy.source) or (None, 0)
        if dtype is not None:
            self._expression(Load(copy.target, copy.to, dtype))
            self._expression(Load(copy.source, copy.at, dtype))
            if isinstance(copy, nodes.Transpose):
                self._require(copy.to_pitch, INDEX, "a pitch")
                self._require(copy.at_pitch, INDEX, "a pitch")
            elif not 1 <= copy.width <= _WIDEST_COPY // dtype.itemsize:
                self._fail(f"a copy moves from one element to {_WIDEST_COPY} bytes")

    def _ordering(self, ordering: nodes.Ordering) -> None:
        for operand in walk.operands(ordering):
            self._require(operand, INDEX, "a count or a rank")
        dtype, _ = self._array(ordering.keys) or (None, 0)
        if dtype is not None and dtype not in (np.uint32, np.uint64):
            self._fail(f"keys are uint32 or uint64, not {dtype}")
        result = INDEX if isinstance(ordering, nodes.Sort) else dtype
        if self.dialect not in _SERIAL and isinstance(ordering, nodes.Sort) and ordering.order:
            result, _ = self._array(ordering.order) or (None, 0)  # a schedule may narrow the positions
        for name, held in zip(walk.ordered(ordering), (dtype, result)):
            self._changes(name)
            if held is not None:
                self._element(Load(name, (Const(0, INDEX),), held))
            if self.buffers and self.buffers[name].space is Space.OPERAND:
                self._fail(f"{name} is an operand, and must be a temporary")

    def _array(self, name: str) -> tuple[np.dtype, int] | None:
        if name not in self.arrays and self.buffers is not None:
            if name not in self.buffers:
                self._fail(f"the buffer {name} is not declared")
            buffer = self.buffers[name]
            self.arrays[name] = buffer.dtype, 1 if self.dialect in _PROGRAMS else len(buffer.shape)
        return self.arrays.get(name)

    def _require(self, value: Expr, dtype: np.dtype, role: str, may_shuffle: bool = False) -> None:
        self._expression(value, may_shuffle)
        if value.dtype != dtype:
            self._fail(f"{role} is {value.dtype}, and must be {dtype}")

    def _expression(self, value: Expr, may_shuffle: bool = False) -> None:
        if isinstance(value, Var):
            if (first := self.variables.setdefault(value.name, value.dtype)) != value.dtype:
                self._fail(f"{value.name} is both {first} and {value.dtype}")
            if value.name in self.counters and value.name not in self.scope.counters:
                self._fail(f"the counter {value.name} is read outside its loop")
        elif isinstance(value, Op):
            for argument in value.args:
                self._expression(argument)
            self._allow(value.name)
            if fault := misuse(value.name, tuple([argument.dtype for argument in value.args]), value.dtype):
                self._fail(fault)
            if value.name in ops.SHUFFLES and not may_shuffle:
                self._fail("a shuffle must be the whole right side of an assignment")
        elif isinstance(value, Load):
            self._element(value)
        elif not isinstance(value, Const):
            raise Malformed(f"{value!r} is no expression")
        elif not _is_exact(value):
            self._fail(f"{value.value!r} is not exactly a {value.dtype}")

    def _element(self, element: Load) -> None:
        name, used = element.buffer, (element.dtype, len(element.index))
        dtype, rank = self._array(name) or self.arrays.setdefault(name, used)
        if dtype != element.dtype:
            self._fail(f"{name} holds {dtype}, not {element.dtype}")
        if rank != len(element.index):
            self._fail(f"{name} has rank {rank}, not {len(element.index)}")
        for index in element.index:
            self._require(index, INDEX, "an index")


def _slots(pieces: Iterable[object]) -> int:
    return sum(isinstance(piece, nodes.Slot) for piece in pieces)


@functools.lru_cache(maxsize=4096)
def _is_exact(constant: Const) -> bool:
    return constant == ops.const(constant.value, constant.dtype)
