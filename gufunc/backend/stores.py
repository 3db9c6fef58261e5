"""Finds the writes that Numba lets a function make to a read-only array: to fields, through `flat`, and a few more."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import ir

VALUES = (types.Number, types.Boolean, types.NPDatetime, types.NPTimedelta)
MAY_NOT_COPY = (np.ascontiguousarray, np.asfortranarray)
STORES = (ir.SetItem, ir.StaticSetItem, ir.SetAttr)


def stores_through(function: Any, kinds: tuple[types.Type, ...], position: int, depth: int = 16) -> bool:
    """Whether the jitted function, as compiled for these types, may store to what its argument `position` refers to."""
    result = next((each for key, each in function.overloads.items() if key[: len(kinds)] == kinds), None)
    if result is None or not hasattr(result.type_annotation, "blocks") or not depth:
        return False  # from Numba's own cache, or recursive
    typemap = result.type_annotation.typemap
    statements = [statement for block in result.type_annotation.blocks.values() for statement in block.body]
    assignments = [statement for statement in statements if isinstance(statement, ir.Assign)]
    views: set[str] = {s.target.name for s in assignments if isinstance(s.value, ir.Arg) and s.value.index == position}
    while found := {s.target.name for s in assignments if _refers(s, views, typemap)} - views:
        views |= found
    if any(isinstance(statement, STORES) and statement.target.name in views for statement in statements):
        return True
    for callee, arguments in _calls(assignments, typemap):
        given = tuple(types.unliteral(typemap[name]) for name in arguments)
        for k in (k for k, name in enumerate(arguments) if name in views):
            if getattr(callee, "typing_key", None) is np.dot and k == 2:
                return True
            if isinstance(callee, types.Dispatcher) and stores_through(callee.dispatcher, given, k, depth - 1):
                return True
    return False


def _refers(assignment: ir.Assign, views: set[str], typemap: Any) -> bool:
    """Whether the assignment takes a part or a view of one of `views`."""
    value, kind = assignment.value, typemap[assignment.target.name]
    if isinstance(kind, VALUES) or not isinstance(value, ir.Var | ir.Expr):
        return False
    if isinstance(value, ir.Var):
        return value.name in views
    if value.op in ("getitem", "static_getitem"):
        copies = value.op == "getitem" and isinstance(typemap[value.index.name], types.Array)
        return value.value.name in views and not copies
    if isinstance(kind, types.Array) and value.op in ("call", "binop", "unary", "arrayexpr"):
        if value.op != "call" or getattr(typemap[value.func.name], "typing_key", None) not in MAY_NOT_COPY:
            return False
    return any(variable.name in views for variable in value.list_vars())


def _calls(assignments: list[ir.Assign], typemap: Any) -> Iterator[tuple[types.Type, list[str]]]:
    for value in (assignment.value for assignment in assignments):
        if isinstance(value, ir.Expr) and value.op == "call":
            yield typemap[value.func.name], [argument.name for argument in value.args]
