"""If-conversion: computes both sides of a conditional expression where that costs less than a branch."""

from __future__ import annotations

from gufunc.ir import ops, walk
from gufunc.ir.nodes import Body, Const, Expr, Load, Op

_EAGER = {"and": "bitand", "or": "bitor", "select": "blend"}

# A few instructions each, which cannot fault.
_CHEAP = (
    ops.BITWISE
    | ops.COMPARISONS
    | ops.PREDICATES
    | ops.BLEND
    | set("add sub mul neg fma max min maximum minimum fmax fmin copysign conj".split())
    | set("cast bitcast abs real imag complex wrap iadd isub imul thread block".split())
)


def if_convert(body: Body) -> Body:
    return walk.rewrite_expressions(body, _converted)


def _converted(value: Expr) -> Expr:
    """Inner expressions come first, so a conditional that is left in an argument is one that is not cheap."""
    if not isinstance(value, Op) or value.name not in ops.LAZY:
        return value
    conditional = (part for argument in value.args[1:] for part in walk.subexpressions(argument))
    return Op(_EAGER[value.name], value.args, value.dtype) if all(map(_is_cheap, conditional)) else value


def _is_cheap(part: Expr) -> bool:
    """Of the part alone, without its arguments."""
    if not isinstance(part, Op):
        return not isinstance(part, Load)
    return part.name in _CHEAP or (part.name in ("idiv", "imod") and isinstance(part.args[1], Const))
