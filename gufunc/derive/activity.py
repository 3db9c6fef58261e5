"""Finds the variables and buffers that need derivatives, and refuses a kernel whose derivative would be lost.

A name is varied if a chosen input's derivative can reach it, useful if its own can reach a chosen output, and active
if it is both. The order of the statements is ignored.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gufunc.derive.partials import carriers, is_inexact
from gufunc.derive.primal import Primal
from gufunc.errors import no_derivative
from gufunc.ir import walk
from gufunc.ir.nodes import BOOL, Assign, Body, Expr, Line, Load, Op, Select, Stmt, Store, Var

_Passing = Callable[[Op], Iterable[int]]  # the positions of the arguments that count


@dataclass(frozen=True)
class Activity:
    names: frozenset[str]

    def has(self, value: Expr) -> bool:
        """Whether `value` has a derivative."""
        return not self.names.isdisjoint(_names(value, carriers))

    def sources(self, value: Expr) -> frozenset[str]:
        """The variables and buffers that it has it from."""
        return self.names.intersection(_names(value, carriers))

    def changes(self, *body: Stmt) -> bool:
        """Whether these statements assign or store to something that has one."""
        return not self.names.isdisjoint({var.name for var in walk.assigned(body)} | walk.written(body))


class _Flow(NamedTuple):
    target: str
    value: Expr
    line: Line | None


def analyse(kernel: Primal, inputs: Collection[str], outputs: Collection[str]) -> Activity:
    """For the derivatives of these outputs with respect to those inputs. Integers among them are passed over."""
    edges = _carried(_flows(kernel, kernel.body))
    useful = _reached(_inexact(kernel, outputs), [(target, name) for name, target in edges])
    return Activity(_reached(_inexact(kernel, inputs), edges) & useful)


def refuse_lost(kernel: Primal, inputs: Collection[str], outputs: Collection[str]) -> None:
    """Bits have no derivative, so nothing that is computed from those of a varied number may reach an output.

    The library marks a number that must not vary at all by a bit cast to its own type.
    """
    flows = list(_flows(kernel, kernel.as_written))
    varied = Activity(_reached(_inexact(kernel, inputs), _carried(flows)))
    edges = [(flow.target, name) for flow in flows for name in _names(flow.value, _as_data)]
    needed = _reached(_inexact(kernel, outputs), edges)
    for target, value, line in flows:
        for part in _parts(value, _as_data):
            if isinstance(part, Op) and part.name == "bitcast" and varied.has(part.args[0]):
                if part.dtype == part.args[0].dtype:
                    reason = "only the location and the scale of a random draw can vary"
                    raise no_derivative(kernel.name, reason, line)
                if target in needed:
                    raise no_derivative(kernel.name, "a result is computed from the bits of a float", line)


def _inexact(kernel: Primal, names: Collection[str]) -> list[str]:
    return [name for name in names if is_inexact(kernel.buffers[name].dtype)]


def _carried(flows: Iterable[_Flow]) -> list[tuple[str, str]]:
    return [(name, flow.target) for flow in flows for name in _names(flow.value, carriers)]


def _flows(kernel: Primal, body: Body) -> Iterator[_Flow]:
    """An order is a step function of its keys, so nothing flows into it."""
    for statement in walk.statements(body):
        match statement:
            case Assign(var, value):
                yield _Flow(var.name, value, statement.line)
            case Store(buffer, _, value):
                yield _Flow(buffer, value, statement.line)
            case Select(keys, _, _, picked):
                yield _Flow(picked, Load(keys, (), kernel.buffers[keys].dtype), statement.line)


def _as_data(operation: Op) -> Iterable[int]:
    """All but what is detached, and tests, whose outcome is a branch that was taken."""
    return () if operation.dtype == BOOL or operation.name == "detach" else range(len(operation.args))


def _parts(value: Expr, passing: _Passing) -> Iterator[Expr]:
    pending = [value]
    while pending:
        yield (part := pending.pop())
        if isinstance(part, Op):
            pending += (part.args[k] for k in passing(part))


def _names(value: Expr, passing: _Passing) -> Iterator[str]:
    for part in _parts(value, passing):
        if isinstance(part, Var | Load):
            yield part.name if isinstance(part, Var) else part.buffer


def _reached(start: Iterable[str], edges: Iterable[tuple[str, str]]) -> frozenset[str]:
    following = defaultdict(list)
    for source, target in edges:
        following[source].append(target)
    found, pending = set(), list(start)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += following[name]
    return frozenset(found)
