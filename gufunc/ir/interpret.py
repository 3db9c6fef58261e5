"""Runs a kernel on one row of NumPy arrays, a statement at a time: the meaning that every pass must keep.

Loops run in order, whatever their `folds` say. There is a single thread, so the hardware's operations have no meaning.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gufunc.ir import messages, nodes, ops
from gufunc.ir.evaluate import apply
from gufunc.ir.nodes import Body, Buffer, Const, Expr, Kernel, Load, Op, Space, Stmt, Var

UNINITIALISED = 77  # what scratch starts with: not zero, so that code which counts on zeros shows

_NEVER_OVERFLOW = {"iadd": operator.add, "isub": operator.sub, "imul": operator.mul}

Jump = nodes.Exit | nodes.Break | None


class UndefinedBehaviour(Exception):
    """The code did what the IR gives no meaning, such as an access out of bounds."""


@dataclass
class Outcome:
    """What a run leaves, besides the contents of its operands."""

    variables: dict[str, Any] = field(default_factory=dict)  # those that were given or assigned
    printed: str = ""
    error: BaseException | None = None  # the first that was raised


def interpret(kernel: Kernel, operands: Sequence[np.ndarray]) -> Outcome:
    """Runs `kernel` in place on one row of each operand, in the order of the call. A `()` operand is a 0-D array."""
    names = [buffer.name for buffer in kernel.buffers if buffer.space is Space.OPERAND]
    return interpret_body(kernel.body, kernel.buffers, dict(zip(names, operands, strict=True)))


def interpret_body(
    body: Body, buffers: Iterable[Buffer], arrays: Mapping[str, np.ndarray], variables: Mapping[str, Any] | None = None
) -> Outcome:
    """Runs `body` in place on `arrays`. Their shapes give the size variables, and the other buffers are made here."""
    machine = _Machine(dict(arrays), Outcome(dict(variables or {})))
    with np.errstate(all="ignore"):
        for buffer in sorted(buffers, key=lambda buffer: buffer.name not in arrays):
            machine.declare(buffer)
        if (jump := machine.run(body)) is not None:
            raise UndefinedBehaviour(f"nothing encloses {jump}")
    return machine.outcome


class _Machine:
    def __init__(self, arrays: dict[str, np.ndarray], outcome: Outcome) -> None:
        self.arrays = arrays
        self.outcome = outcome
        self.variables = outcome.variables

    def declare(self, buffer: Buffer) -> None:
        if (given := self.arrays.get(buffer.name)) is not None:
            for length, actual in zip(buffer.shape, given.shape):
                if isinstance(length, Var):
                    self.variables.setdefault(length.name, actual)
        shape = tuple(max(int(self.value(length)), 0) for length in buffer.shape)
        if given is not None:
            if (given.dtype, given.shape) != (buffer.dtype, shape):
                raise ValueError(f"{buffer.name} must be {buffer.dtype} {shape}, and is {given.dtype} {given.shape}")
        elif buffer.space is Space.OPERAND:
            raise ValueError(f"there is no array for the operand {buffer.name}")
        elif buffer.space is Space.CONSTANT:
            self.arrays[buffer.name] = np.frombuffer(buffer.data, buffer.dtype).reshape(shape)
        else:
            self.arrays[buffer.name] = np.full(shape, UNINITIALISED, buffer.dtype)

    def run(self, body: Body) -> Jump:
        """Returns the jump that leaves `body`, if any."""
        for statement in body:
            if (jump := self._execute(statement)) is not None:
                return jump
        return None

    def _execute(self, statement: Stmt) -> Jump:
        match statement:
            case nodes.Assign(var, value):
                self.variables[var.name] = self.value(value)
            case nodes.Atomic(buffer, index, value, operation):
                self._execute(nodes.Store(buffer, index, ops.op(operation, Load(buffer, index, value.dtype), value)))
            case nodes.Store(buffer, index, value):
                self.arrays[buffer][self._element(buffer, index)] = self.value(value)
            case nodes.If(test, then, orelse):
                return self.run(then if self.value(test) else orelse)
            case nodes.For():
                return self._counted(statement)
            case nodes.While(body):
                while (jump := self.run(body)) is None:
                    pass
                return None if isinstance(jump, nodes.Break) else jump
            case nodes.Block(label, body):
                jump = self.run(body)
                return None if jump == nodes.Exit(label) else jump
            case nodes.Exit() | nodes.Break():
                return statement
            case nodes.Transpose(target, to, source, at, width):
                to_pitch, at_pitch = int(self.value(statement.to_pitch)), int(self.value(statement.at_pitch))
                for line, column in np.ndindex(width, width):  # the buffers must be flat
                    moved = self.arrays[source][self._element(source, at, line * at_pitch + column)]
                    self.arrays[target][self._element(target, to, column * to_pitch + line)] = moved
            case nodes.Copy(target, to, source, at, width):
                values = [self.arrays[source][self._element(source, at, k)] for k in range(width)]
                for k, moved in enumerate(values):
                    self.arrays[target][self._element(target, to, k)] = moved
            case nodes.Effect():
                self._effect(statement)
            case nodes.Sort() | nodes.Select():
                self._order(statement)
            case nodes.Barrier():
                pass
        return None

    def _order(self, ordering: nodes.Ordering) -> None:
        count = int(self.value(ordering.count))
        if not 0 <= count <= len(self.arrays[ordering.keys]):
            raise UndefinedBehaviour(f"{ordering.keys} does not hold {count} keys")
        keys = self.arrays[ordering.keys][:count]
        if isinstance(ordering, nodes.Sort) and ordering.order is None:
            keys.sort()
            return
        if isinstance(ordering, nodes.Sort):
            self.arrays[ordering.order or ""][:count] = np.argsort(keys, kind="stable")
        elif count:
            if not 0 <= (rank := int(self.value(ordering.rank))) < count:
                raise UndefinedBehaviour(f"{count} keys have no rank {rank}")
            self.arrays[ordering.picked][:] = np.sort(keys)[[rank, min(rank + 1, count - 1)]]
        keys[:] = UNINITIALISED

    def _counted(self, loop: nodes.For) -> Jump:
        start, stop, step = (int(self.value(bound)) for bound in (loop.start, loop.stop, loop.step))
        if start < stop and step <= 0:
            raise UndefinedBehaviour(f"the step of the loop over {loop.counter.name} is {step}")
        for count in range(start, stop, max(step, 1)):
            self.variables[loop.counter.name] = np.int64(count)
            if (jump := self.run(loop.body)) is not None:
                return None if isinstance(jump, nodes.Break) else jump
        return None

    def _effect(self, effect: nodes.Effect) -> None:
        numbers = iter([self.value(arg).item() for arg in effect.args])
        if isinstance(effect.action, nodes.Call):
            raise NotImplementedError("a kernel that was not lowered cannot be interpreted")
        if isinstance(effect.action, nodes.Print):
            self.outcome.printed += messages.text(effect.action.pieces, numbers)
        elif self.outcome.error is None:
            self.outcome.error = messages.exception(effect.action, numbers)

    def _element(self, buffer: str, index: tuple[Expr, ...], further: int = 0) -> tuple[int, ...]:
        """The place of an element, or of the one that lies `further` along the last dimension."""
        place, shape = [int(self.value(each)) for each in index], self.arrays[buffer].shape
        if further:
            place[-1] += further
        if len(place) != len(shape) or not all(0 <= k < length for k, length in zip(place, shape)):
            raise UndefinedBehaviour(f"{buffer}{place} is outside its shape {shape}")
        return tuple(place)

    def value(self, value: Expr) -> Any:
        """A NumPy scalar of the expression's dtype."""
        if isinstance(value, Var):
            return value.dtype.type(self.variables.get(value.name, 0))
        if isinstance(value, Const):
            return value.dtype.type(value.value)
        if isinstance(value, Load):
            return self.arrays[value.buffer][self._element(value.buffer, value.index)]
        if value.name in ops.LAZY:
            return self._lazy(value)
        arguments = [self.value(arg) for arg in value.args]
        _require_defined(value.name, arguments)
        return apply(value, arguments)[()]

    def _lazy(self, value: Op) -> Any:
        test = self.value(value.args[0])
        if value.name == "select":
            return self.value(value.args[1 if test else 2])
        is_settled = test if value.name == "or" else not test
        return test if is_settled else self.value(value.args[1])


def _require_defined(name: str, arguments: list[Any]) -> None:
    if name in ops.HARDWARE:
        raise NotImplementedError(f"`{name}` needs a launch, and cannot be interpreted")
    if name in _NEVER_OVERFLOW and not -(2**63) <= _NEVER_OVERFLOW[name](*map(int, arguments)) < 2**63:
        raise UndefinedBehaviour(f"{name}({arguments[0]}, {arguments[1]}) overflows")
    if name in ("idiv", "imod") and (arguments[0] < 0 or arguments[1] <= 0):
        raise UndefinedBehaviour(f"{name}({arguments[0]}, {arguments[1]}) needs a dividend >= 0 and a divisor > 0")
