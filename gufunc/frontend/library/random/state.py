"""A generator's state, which is a few variables of the IR.

Each draw is written out as assignments to them, where the source has it. So it is ordinary arithmetic to every later
stage, and a pass that keeps the meaning of assignments cannot repeat, drop or reorder a draw.
"""

from __future__ import annotations

from gufunc.frontend import scalars
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.registry import intrinsic
from gufunc.frontend.promotion import UINT64, Nominal
from gufunc.frontend.values import Generator, Scalar
from gufunc.ir.nodes import Assign, Expr
from gufunc.ir.ops import TRUE, const, op, select

# The halves of PCG64's state and of its increment, and the bits of earlier draws that are still to be used.
_FIELDS = ("high", "low", "step_high", "step_low", "spare_half", "spare_bits")


@intrinsic()
def new_generator(code: Emitter) -> Generator:
    """One whose every field is zero."""
    fields = {name: code.variable(f"rng_{name}", UINT64) for name in _FIELDS}
    for variable in fields.values():
        code.emit(Assign, variable, const(0, UINT64))
    return Generator(((TRUE, fields),), code.ledger.now())


@intrinsic()
def get(code: Emitter, rng: Generator, field: str) -> Scalar:
    """A copy, which later draws leave as it is."""
    *others, (_, last) = rng.options
    value: Expr = last[field]
    for test, fields in others:
        value = select(test, fields[field], value)
    code.emit(Assign, copy := code.variable(field, UINT64), value)
    return Scalar(copy, Nominal(UINT64))


@intrinsic()
def put(code: Emitter, rng: Generator, **values: Scalar) -> None:
    code.draws += 1
    code.effects += 1  # so that an array of draws is stored, and not worked out again at each read
    held = {name: code.pin(scalars.cast(value.expr, UINT64)) for name, value in values.items()}
    for test, fields in rng.options:
        with code.into(code.body) if test == TRUE else code.when(test):
            for name, value in held.items():
                code.emit(Assign, fields[name], value)


@intrinsic()
def high_product(code: Emitter, p: Scalar, q: Scalar) -> Scalar:
    """The upper 64 bits of the product of two uint64."""
    return Scalar(op("mulhi", p.expr, q.expr), Nominal(UINT64))
