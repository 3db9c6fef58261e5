"""The rule that types an output from the values stored in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from gufunc.frontend import promotion, scalars
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.interface import Parameter
from gufunc.frontend.promotion import Nominal
from gufunc.frontend.values import Array, Index, Scalar
from gufunc.ir import walk
from gufunc.ir.nodes import BOOL, Expr, Load, Op, Var

NOTHING = Nominal(BOOL, weak=True)  # gives way to every other type

_ACCUMULATING = frozenset({"add", "sub", "mul", "cast", "select"})


def output_dtype(nominal: Nominal, inputs: Sequence[Parameter]) -> np.dtype:
    """The dtype for an output that holds values of this type."""
    if nominal != NOTHING and not (nominal.weak and nominal.dtype.kind in "fc"):
        return nominal.dtype
    dtypes = [promotion.real_part(each.dtype) for each in inputs if each.dtype is not None and not each.weak]
    floats = [Nominal(dtype) for dtype in dtypes if promotion.kind(dtype) == "f"] or [Nominal(promotion.FLOAT64)]
    return promotion.common([*floats, nominal]).dtype


def returned_dtype(result: Scalar | Array, inputs: Sequence[Parameter]) -> np.dtype:
    """A returned result keeps its type, though a 16-bit float that was widened to compute is narrowed again."""
    if isinstance(result, Scalar) and (own := scalars.element_of(result).dtype) in {each.dtype for each in inputs}:
        return own
    return result.dtype


def assigned_type(code: Emitter, variable: Var, value: Scalar) -> Nominal:
    """The type of a value assigned to a variable that a loop carries."""
    return _summed(value.nominal) if variable in _accumulated(code, value.expr) else value.nominal


def stored_type(code: Emitter, buffer: str, index: Index, value: Scalar) -> Nominal:
    """The type of a value stored in an output, which may itself hold a running total."""
    once = all(counter in _mentioned(code, index) for counter in code.counters)
    for part in _accumulated(code, value.expr) if code.counters else ():
        if isinstance(part, Load) and part.buffer == buffer and not (once and part.index == index):
            return _summed(value.nominal)
    return value.nominal


def _summed(nominal: Nominal) -> Nominal:
    return Nominal(promotion.summing(nominal.dtype), nominal.weak)


def _accumulated(code: Emitter, value: Expr) -> Iterator[Expr]:
    """The terms and factors of `value`, through the variables that name parts of it."""
    pending, seen = [(value, False)], set()
    while pending:
        part, combined = entry = pending.pop()
        if entry in seen:
            continue
        seen.add(entry)
        if isinstance(part, Var) and part in code.definitions:
            pending.append((code.definitions[part], combined))
        elif isinstance(part, Op) and part.name in _ACCUMULATING:
            pending.extend((each, combined or part.name not in ("cast", "select")) for each in part.args)
        elif combined:
            yield part


def _mentioned(code: Emitter, values: Index) -> set[Expr]:
    found: set[Expr] = {part for value in values for part in walk.subexpressions(value)}
    behind = tuple(code.definitions[part] for part in found if isinstance(part, Var) and part in code.definitions)
    return found | _mentioned(code, behind) if behind else found
