"""Finds a barrier or a shuffle that some of the lanes which take part may not reach.

Each value is given the bits of the thread's index that it may depend on. A team of 8 lanes agrees on a value that
depends on none of the lowest three. What follows from the index and constants alone is computed for every thread.

Two things are taken on trust. Threads that load one address find one value, since no access races. And code that
combines a value with its `shuffle_xor` is symmetric, as a fold's is, so that both lanes get the same result.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

import numpy as np

from gufunc.ir import ops, walk
from gufunc.ir.evaluate import EXACT, apply
from gufunc.ir.nodes import (
    Assign,
    Barrier,
    Body,
    Break,
    Const,
    Copy,
    Expr,
    For,
    If,
    Launch,
    Load,
    Op,
    Stmt,
    Store,
    Var,
    While,
)

_WARP = 32

Bits = int
State = dict[str, Bits]  # of variables and private buffers; one that is missing is the same in all threads


class Divergent(Exception):
    def __init__(self, reason: str, statement: Stmt) -> None:
        super().__init__(reason)
        self.statement = statement


def require_convergence(launch: Launch, private: Collection[str]) -> None:
    """Raises `Divergent`. `private` names the buffers of which each thread has its own."""
    if any(map(is_collective, walk.statements(launch.body))):
        with np.errstate(all="ignore"):
            _Analysis(launch, private).run(launch.body, {}, 0)


def is_collective(statement: Stmt) -> bool:
    """Whether several lanes run it together."""
    return isinstance(statement, Barrier) or (
        isinstance(statement, Assign) and ops.is_op(statement.value, *ops.SHUFFLES)
    )


def _join(state: State, other: State) -> None:
    for name, bits in other.items():
        state[name] = state.get(name, 0) | bits


class _Analysis:
    def __init__(self, launch: Launch, private: Collection[str]) -> None:
        self.private = private
        self.threads = np.arange(max(_WARP, 1 << (launch.threads - 1).bit_length()))
        self.known: dict[str, np.ndarray] = {}  # for each thread, the variables that follow from its index
        self.exact: dict[int, Bits | None] = {}  # by the identity of an expression
        self.counters: dict[Var, For] = {}
        self.breaks: list[tuple[State, Bits]] = []  # out of the innermost loop
        assignments = Counter(s.var for s in walk.statements(launch.body) if isinstance(s, Assign))
        for statement in launch.body:
            if isinstance(statement, Assign) and assignments[statement.var] == 1:
                if (values := self._values(statement.value)) is not None:
                    self.known[statement.var.name] = values

    def run(self, body: Body, state: State, control: Bits) -> None:
        """Updates `state`. `control` holds the bits that decide whether a thread gets here."""
        for position, statement in enumerate(body):
            match statement:
                case Assign(var, Op(name, (_, _, mask)) as shuffle) if name in ops.SHUFFLES:
                    self._require_all(mask, control, statement)
                    state[var.name] = self._shuffled(shuffle, var, body[position + 1 :], state) | control
                case Assign(var, value):
                    state[var.name] = self._bits(state, value) | control
                case Store(buffer, index, value) if buffer in self.private:
                    _join(state, {buffer: self._bits(state, *index, value) | control})
                case Copy(target, to, source, at) if target in self.private:
                    _join(state, {target: self._bits(state, *to, *at) | state.get(source, 0) | control})
                case Barrier(mask):
                    self._require_all(mask, control, statement)
                case If(test, then, orelse):
                    inner, other = control | self._bits(state, test), dict(state)
                    self.run(then, state, inner)
                    self.run(orelse, other, inner)
                    _join(state, other)
                case For() | While():
                    self._loop(statement, state, control)
                case Break():
                    self.breaks.append((dict(state), control))

    def _loop(self, loop: For | While, state: State, control: Bits) -> None:
        control |= self._bits(state, *walk.operands(loop))
        outer, entry = self.breaks, None
        while entry != (state, control):
            entry, end, self.breaks = (dict(state), control), dict(state), []
            if isinstance(loop, For):
                end[loop.counter.name], self.counters[loop.counter] = control, loop
            self.run(loop.body, end, control)
            _join(state, end)
            for left, bits in self.breaks:
                _join(state, left)
                control |= bits
        if isinstance(loop, For) and _constant_range(loop) and not self.breaks:
            state.update(end)  # it runs at least once
        self.breaks = outer

    def _require_all(self, mask: Expr | None, control: Bits, statement: Stmt) -> None:
        """The lanes that take part must be a power of two of adjacent ones, which all get here or none."""
        lanes = len(self.threads)
        if mask is not None:
            if (masks := self._values(mask)) is None:
                raise Divergent("its mask does not follow from the thread's index", statement)
            lanes = max(1, int(masks[0]).bit_count())
            leaders = self.threads % _WARP // lanes * lanes
            if _WARP % lanes or (masks != (2**lanes - 1) << leaders).any():
                raise Divergent("its mask is not that of the thread's own team", statement)
        if control & (lanes - 1):
            who = "threads of the block" if mask is None else f"{lanes} lanes"
            raise Divergent(f"a branch or loop around it varies among the {who} that take part", statement)

    def _shuffled(self, shuffle: Op, target: Var, rest: Body, state: State) -> Bits:
        value, lane, _ = shuffle.args
        bits, within = self._bits(state, value), _WARP - 1
        if not bits & within:
            return bits
        if shuffle.name == "shuffle_from":
            return bits & ~within | self._bits(state, lane)
        if shuffle.name == "shuffle_up":
            return bits | within | self._bits(state, lane)
        if isinstance(value, Var) and any({value, target} <= _mentioned(statement) for statement in rest):
            bits = state[value.name] = bits & ~self._distances(lane)
        return bits | self._bits(state, lane)

    def _distances(self, distance: Expr) -> Bits:
        """The bits that the steps of a butterfly exchange over."""
        match distance:
            case Const(number) if number.bit_count() == 1:
                return number
            case Op("shl", (Const(1), Var() as level)) if level in self.counters:
                return sum(1 << each for each in _constant_range(self.counters[level]))
        return 0

    def _bits(self, state: State, *values: Expr) -> Bits:
        bits = 0
        for value in values:
            if isinstance(value, Var):
                bits |= state.get(value.name, 0)
            elif isinstance(value, Load):
                bits |= state.get(value.buffer, 0) | self._bits(state, *value.index)
            elif isinstance(value, Op):
                exact = self._exact_bits(value)
                bits |= self._bits(state, *value.args) if exact is None else exact
        return bits

    def _exact_bits(self, value: Op) -> Bits | None:
        if id(value) not in self.exact:
            values, flips = self._values(value), (1 << k for k in range(len(self.threads).bit_length() - 1))
            self.exact[id(value)] = (
                None if values is None else sum(bit for bit in flips if (values != values[self.threads ^ bit]).any())
            )
        return self.exact[id(value)]

    def _values(self, value: Expr) -> np.ndarray | None:
        """What each thread computes, if that follows from its index."""
        if isinstance(value, Const):
            return np.full(len(self.threads), value.value, value.dtype)
        if isinstance(value, Var):
            return self.known.get(value.name)
        if value == ops.THREAD:
            return self.threads
        if isinstance(value, Load) or value.name not in EXACT:
            return None
        arguments = []
        for argument in value.args:
            if (values := self._values(argument)) is None:
                return None
            arguments.append(values)
        return apply(value, arguments)


def _mentioned(statement: Stmt) -> set[Expr]:
    return {*walk.expressions((statement,)), *walk.assigned((statement,))}


def _constant_range(loop: For) -> range:
    """The counter's values. Empty if they are not known."""
    bounds = [bound.value for bound in walk.operands(loop) if isinstance(bound, Const)]
    return range(*bounds) if len(bounds) == 3 else range(0)
