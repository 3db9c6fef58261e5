"""What one iteration makes of each variable, as an expression of the values that it starts with."""

from __future__ import annotations

from gufunc.ir import walk
from gufunc.ir.affine import Polynomial, polynomial
from gufunc.ir.nodes import INDEX, Assign, Body, Break, Expr, If, Var
from gufunc.ir.ops import op

_LARGEST = 64  # nodes of an expression that is still followed

Values = dict[Var, Expr | None]  # None where it is not known; a variable that is missing has not changed


def values_after(body: Body, stored: set[str], values: Values | None = None) -> Values:
    """On the paths that do not leave the loop. The loop may change the buffers in `stored`."""
    values = dict(values or {})
    for statement in body:
        if isinstance(statement, Assign):
            values[statement.var] = in_first_values(statement.value, values, stored)
        elif isinstance(statement, If):
            values = _after_branch(statement, values, stored)
        else:
            values.update(dict.fromkeys(walk.assigned((statement,))))
    return values


def in_first_values(value: Expr, values: Values, stored: set[str]) -> Expr | None:
    known = {var: expression for var, expression in values.items() if expression}
    if walk.variables(value) & (values.keys() - known) or any(load.buffer in stored for load in walk.loads(value)):
        return None
    result = walk.substitute(value, known)
    return result if sum(1 for _ in walk.subexpressions(result)) <= _LARGEST else None


def _after_branch(branch: If, values: Values, stored: set[str]) -> Values:
    then, orelse = (values_after(arm, stored, values) for arm in (branch.then, branch.orelse))
    if always_breaks(branch.then) or always_breaks(branch.orelse):
        return orelse if always_breaks(branch.then) else then
    test, joined = in_first_values(branch.test, values, stored), Values()
    for var in {**then, **orelse}:
        first, second = then.get(var, var), orelse.get(var, var)
        if first == second:
            joined[var] = first
        elif test and first and second:
            joined[var] = in_first_values(op("select", test, first, second), {}, stored)
        else:
            joined[var] = None
    return joined


def always_breaks(body: Body) -> bool:
    return any(
        isinstance(s, Break) or (isinstance(s, If) and always_breaks(s.then) and always_breaks(s.orelse)) for s in body
    )


def strides(body: Body, changing: set[Var]) -> dict[Var, Polynomial]:
    """The induction variables: the integers to which every iteration adds the same amount."""
    found = {}
    for var, value in values_after(body, walk.written(body)).items():
        if value is not None and var.dtype == INDEX:
            stride = polynomial(value) - var
            if not walk.variables(*stride.atoms) & changing and not walk.loads(*stride.atoms):
                found[var] = stride
    return found
