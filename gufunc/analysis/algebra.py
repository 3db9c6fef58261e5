"""The algebra of a variable's update: as an associative operation, or as `a * s + b`."""

from __future__ import annotations

import numpy as np

from gufunc.ir.nodes import Const, Expr, Op, Var
from gufunc.ir.ops import cast, const, op
from gufunc.ir.walk import variables

_FAMILIES = {
    "add": "add",
    "sub": "add",
    "fma": "add",
    "mul": "mul",
    "bitand": "bitand",
    "bitor": "bitor",
    "bitxor": "bitxor",
}


def operation(value: Expr, var: Var) -> str | None:
    """The associative operation by which `value` joins `var` to terms that do not read it, if there is one."""
    if var.dtype.kind != "c" and var.dtype.kind not in "biu" and var.dtype.itemsize < 4:
        return None
    names = set()
    while value != var:
        if not isinstance(value, Op) or not _keeps(value.dtype, var.dtype):
            return None
        places = [k for k, arg in enumerate(value.args) if var in variables(arg)]
        if len(places) != 1 or (value.name, places[0]) in (("sub", 1), ("fma", 0), ("fma", 1)):
            return None
        if value.name != "cast":
            names.add(_FAMILIES.get(value.name))
        value = value.args[places[0]]
    name = names.pop() if len(names) == 1 else None
    # A complex product has no neutral element: (1 + 0j) * inf is inf + nanj.
    return None if (name, var.dtype.kind) in (("mul", "c"), ("add", "b"), ("mul", "b")) else name


def _keeps(step: np.dtype, held: np.dtype) -> bool:
    """Whether computing in `step` and storing in `held` is the operation of `held`: wrapping is, truncating not."""
    same_kind = step.kind == held.kind or (step.kind in "iu" and held.kind in "iu")
    return same_kind and step.itemsize >= held.itemsize


def neutral(name: str, dtype: np.dtype) -> Const:
    if name == "add":
        return const({"f": -0.0, "c": complex(-0.0, -0.0)}.get(dtype.kind, 0), dtype)  # 0.0 would lose a sum of -0.0
    return const({"mul": 1, "bitand": -1}.get(name, 0), dtype)


def factor(value: Expr, var: Var) -> Expr | None:
    """`a`, in the dtype of `var`, where `value` is `a * var + b`."""
    if value == var:
        return const(1, var.dtype)
    if var not in variables(value):
        return const(0, var.dtype)
    if not isinstance(value, Op) or not _keeps(value.dtype, var.dtype):
        return None
    if value.name == "fma":
        return factor(op("add", op("mul", *value.args[:2]), value.args[2]), var)
    reading = [k for k, arg in enumerate(value.args) if var in variables(arg)]
    factors = [inner for k in reading if (inner := factor(value.args[k], var))]
    if len(factors) != len(reading):
        return None
    first = factors[0]
    match value.name, reading:
        case ("cast", _) | ("add", [_]) | ("sub", [0]):
            return first
        case ("neg", _) | ("sub", [1]):
            return op("neg", first)
        case "add" | "sub", _:
            return op(value.name, *factors)
        case ("mul", [_]) | ("div", [0]):
            scale = cast(value.args[1 - reading[0]], var.dtype)
            return scale if (value.name, first) == ("mul", const(1, var.dtype)) else op(value.name, first, scale)
    return None
