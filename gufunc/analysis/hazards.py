"""Run-time tests for the data on which regrouping would overflow, underflow or make a NaN where the loop does not.

They set a flag, and the loop is then redone serially.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gufunc.analysis.match import Additions, Match, assignment, derived, others
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Const, Expr, Op, Stmt, Var
from gufunc.ir.ops import cast, const, is_op, op

_SPARE_BITS = 8  # of the exponent's range, kept clear of its ends for rounding errors and subnormal numbers


@dataclass(frozen=True)
class Hazard:
    """The flag of one loop."""

    flag: Var

    def when(self, test: Expr) -> Stmt:
        return Assign(self.flag, op("bitor", self.flag, test))


def safe_range(dtype: np.dtype, share: int = 2) -> tuple[Const, Const]:
    """The least and the greatest magnitude of which `share` multiply to a normal number."""
    exponent = (np.finfo(dtype).maxexp - _SPARE_BITS) // share
    return const(2.0**-exponent, dtype), const(2.0**exponent, dtype)


def out_of_range(value: Expr, dtype: np.dtype, least: Expr | None = None, exempt: Expr | None = None) -> Expr:
    """Whether `value` is NaN, huge or tiny for a state of `dtype`. By default, only zero is exempt from being tiny."""
    tiny, huge = safe_range(dtype)
    size = op("abs", value)
    small = op("lt", size, least or cast(tiny, value.dtype))
    small = op("bitand", small, op("ne", value, exempt or const(0, value.dtype)))
    return op("bitor", op("not", op("le", size, cast(huge, value.dtype))), small)


def guard_product(match: Match, hazard: Hazard) -> None:
    match.hazardous = True
    if match.fold.scan:
        _guard_running_product(match, hazard)
    else:
        _guard_whole_product(match, hazard)


def _guard_running_product(match: Match, hazard: Hazard) -> None:
    """Every running value is seen. While all are in range, so is a piece's product, which is a ratio of two."""
    (product,), code = match.fold.state, match.code
    code.setup += (hazard.when(out_of_range(product, product.dtype)),)
    code.opening += (hazard.when(op("isnan", product)),)  # pieces after a zero are not bounded, and may overflow
    code.finish += code.opening
    for step in map(assignment, match.updates):
        for partial in _partial_products(step):
            factor = next(arg for arg in partial.args if product not in walk.variables(arg))
            code.put_ahead(step, *(hazard.when(out_of_range(value, product.dtype)) for value in (factor, partial)))


def _guard_whole_product(match: Match, hazard: Hazard) -> None:
    """Each piece keeps the greatest and the least magnitude that it reaches, and pieces multiply those too.

    The loop's own running value is a product of one running value from each piece, so it lies between the two.
    """
    fold, code = match.fold, Additions()
    (product,), dtype = fold.state, fold.state[0].dtype
    peak, trough = derived(product, "peak"), derived(product, "trough")
    one, zero = const(1, dtype), const(0, dtype)

    def reach(value: Expr, exact_zero: Expr) -> tuple[Stmt, ...]:
        size = cast(op("abs", value), dtype)
        lowest = op("min", trough, op("select", exact_zero, one, size))
        return Assign(peak, op("max", peak, size)), Assign(trough, lowest)

    code.setup = Assign(peak, one), Assign(trough, one), *reach(product, op("eq", product, zero))
    for step in map(assignment, match.updates):
        for partial in _partial_products(step):
            zeros = (op("eq", arg, const(0, arg.dtype)) for arg in partial.args)
            code.put_ahead(step, *reach(partial, op("bitor", *zeros)))
    least, most = safe_range(dtype, share=1)
    code.finish = (hazard.when(op("bitor", op("gt", peak, most), op("lt", trough, least))),)
    state = product, peak, trough
    combine = tuple(Assign(var, op("mul", var, other)) for var, other in zip(state, others(state)))
    match.fold, match.code = replace(fold, state=state, seed=(one,) * 3, other=others(state), combine=combine), code


def _partial_products(step: Assign) -> list[Op]:
    """`p * a` and `p * a * b`, for `p = p * a * b`."""
    parts = (part for part in walk.subexpressions(step.value) if isinstance(part, Op) and is_op(part, "mul"))
    return [part for part in parts if step.var in walk.variables(part)]
