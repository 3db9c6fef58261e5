"""Whether a variable's update is an associative operation, and which."""

from __future__ import annotations

import numpy as np

from gufunc.ir.nodes import Const, Expr, Op, Var
from gufunc.ir.ops import const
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
        if not isinstance(value, Op) or not keeps(value.dtype, var.dtype):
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


def keeps(step: np.dtype, held: np.dtype) -> bool:
    """Whether computing in `step` and storing in `held` is the operation of `held`: wrapping is, truncating not."""
    same_kind = step.kind == held.kind or (step.kind in "iu" and held.kind in "iu")
    return same_kind and step.itemsize >= held.itemsize


def neutral(name: str, dtype: np.dtype) -> Const:
    if name == "add":
        return const({"f": -0.0, "c": complex(-0.0, -0.0)}.get(dtype.kind, 0), dtype)  # 0.0 would lose a sum of -0.0
    return const({"mul": 1, "bitand": -1}.get(name, 0), dtype)
