"""Gives each scratch array its capacity: a bound, or else a room that the host guesses and the kernel tests."""

from __future__ import annotations

from gufunc.errors import quoting
from gufunc.frontend.capacity import Capacities, Unbounded
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.values import Index
from gufunc.ir.nodes import Expr, Raise, Slot, Space
from gufunc.ir.ops import op
from gufunc.ir.rooms import OutOfRoom, room


def scratch_shapes(code: Emitter, capacities: Capacities, used: set[str]) -> dict[str, Index]:
    """Of the arrays that are `used`, by name. Equal lengths share a room."""
    numbers: dict[Expr, int] = {}

    def capacity(length: Expr) -> Expr:
        try:
            return capacities.of(length)
        except Unbounded:
            return room(numbers.setdefault(length, len(numbers)))

    scratch = [storage for storage, _ in code.buffers if storage.space is Space.SCRATCH and storage.name in used]
    shapes = {storage.name: tuple(map(capacity, storage.shape)) for storage in scratch}
    for claim in code.claims:
        for length, needed in zip(claim.storage.shape, claim.shape):
            if claim.storage.name in used and (number := numbers.get(length)) is not None:
                message = "out of memory for an array with a dimension of length ", Slot(), quoting("", claim.line)
                with code.at(claim.line), code.into(claim.gap), code.when(op("gt", needed, room(number))):
                    code.fail(Raise(OutOfRoom, (message, (number,))), (needed,))
    return shapes
