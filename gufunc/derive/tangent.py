"""Forward mode: each active variable and buffer has a tangent, which is updated just before it is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gufunc.derive.activity import Activity
from gufunc.derive.partials import carriers, is_product, push, total, zero
from gufunc.derive.primal import Primal, element, place_of, put
from gufunc.derive.values import Values
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Buffer, Expr, If, Load, Op, Stmt, Store, Var
from gufunc.ir.ops import unwidened


def tangent_code(primal: Primal, activity: Activity, given: dict[str, Buffer], results: Sequence[Buffer]) -> Body:
    """`given` has the tangents of some inputs, by their names. There is one of `results` for each output."""
    tangents = _Tangents(primal, activity, given | {each.name: result for each, result in zip(primal.outputs, results)})
    zeros = (primal.fill(result) for each, result in zip(primal.outputs, results) if each.name not in activity.names)
    return *zeros, *walk.rewrite_statements(primal.body, tangents.beside)


class _Tangents:
    def __init__(self, primal: Primal, activity: Activity, buffers: dict[str, Buffer]) -> None:
        self.primal, self.activity, self.buffers = primal, activity, buffers
        self.variables: dict[Var, Var] = {}
        scalars = {element(buffer) for buffer in primal.inputs if not buffer.shape}
        copies = (each.var for each in primal.body if isinstance(each, Assign) and each.value in scalars)
        self.scalars = {*scalars, *copies}

    def beside(self, statement: Stmt) -> Body:
        if not isinstance(statement, Assign | Store) or not self.activity.changes(statement):
            return (statement,)
        values = Values(self.primal)
        tangent = self._of(statement.value, values)
        code = *values.code, put(self._place(place_of(statement)), tangent)
        return *(replace(each, line=statement.line) for each in code), statement

    def _place(self, place: Var | Load) -> Expr:
        if isinstance(place, Var):
            if place not in self.variables:
                self.variables[place] = self.primal.variable(f"d_{place.name}", place.dtype)
            return self.variables[place]
        if place.buffer not in self.buffers:
            shape = self.primal.buffers[place.buffer].shape
            self.buffers[place.buffer] = self.primal.declare(f"d_{place.buffer}", place.dtype, shape)
        return element(self.buffers[place.buffer], place.index)

    def _of(self, value: Expr, values: Values) -> Expr:
        if not self.activity.has(value):
            return zero(value.dtype)
        if isinstance(value, Var | Load):
            return self._place(value)
        assert isinstance(value, Op)
        if value.name == "select":
            return self._of_selection(value, values)
        terms = []
        for k in carriers(value):
            if self.activity.has(argument := value.args[k]):
                # Callers hold a parameter still by a tangent of zero. Guards on other products would hide recurrences.
                guard = not is_product(value, k) or unwidened(argument) in self.scalars
                tangent = values.named(self._of(argument, values), "d")
                terms.append(push(values.operation(value), k, tangent, values.of(value), guard))
        return total(*terms)

    def _of_selection(self, value: Op, values: Values) -> Expr:
        test, tangent, arms = values.of(value.args[0]), self.primal.variable("d", value.dtype), []
        for arm in value.args[1:]:
            found = self._of(arm, inner := values.branch())
            arms.append((*inner.code, Assign(tangent, found)))
        values.code.append(If(test, *arms))
        return tangent
