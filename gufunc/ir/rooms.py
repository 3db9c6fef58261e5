"""The room of a scratch array whose size has no bound: a size that the host guesses, and raises when a row asks."""

from __future__ import annotations

from gufunc.ir import walk
from gufunc.ir.nodes import Effect, Kernel, Raise, Stmt, Var, size


class OutOfRoom(MemoryError):
    """What a row raises in place of using the array, with a message and the number of the room.

    The only argument of the `Effect` is the length that the row needs.
    """


def room_name(number: int) -> str:
    """The dimension under which a call gives it."""
    return f"room.{number}"


def room(number: int) -> Var:
    return size(room_name(number))


def asked_room(statement: Stmt) -> int | None:
    """The number of the room that this statement finds too small."""
    match statement:
        case Effect(Raise(exception, (_, (number,)))) if exception is OutOfRoom:
            return int(number)
    return None


def room_count(kernel: Kernel) -> int:
    numbers = (asked_room(statement) for statement in walk.statements(kernel.body))
    return max((number + 1 for number in numbers if number is not None), default=0)
