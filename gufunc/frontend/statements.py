"""Lowers assignments, branches and jumps."""

from __future__ import annotations

import ast
import dataclasses
from dataclasses import dataclass, field

import numpy as np

from gufunc.frontend import arrays, infer, iteration, joins, operators, scalars, text, views
from gufunc.frontend.emitter import Draft, Emitter
from gufunc.frontend.expressions import Expressions
from gufunc.frontend.frozen import Function
from gufunc.frontend.joins import Edge
from gufunc.frontend.liveness import liveness
from gufunc.frontend.promotion import computing
from gufunc.frontend.source import Definition
from gufunc.frontend.values import Array, Element, Listed, Raised, Scalar, Unusable, Value, describe
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Const, Exit, If, Var
from gufunc.ir.ops import FALSE

_KEYWORDS = {ast.Try: "try", ast.ImportFrom: "import", ast.ClassDef: "class", ast.Delete: "del"}


@dataclass
class Target:
    """The end of a block, and the paths that jump there."""

    label: str
    edges: list[Edge] = field(default_factory=list)


class Statements(Expressions):
    def __init__(self, code: Emitter, function: Function, tree: Definition, scope: Expressions | None) -> None:
        super().__init__(code, function, tree, scope)
        self.live = liveness(tree)
        self.reachable = True
        self.carriers: dict[str, Var] = {}  # the variable in which the enclosing loops carry each number
        self.declared: dict[str, np.dtype] = {}
        self.loops: list[tuple[Target, Target]] = []  # of `break` and `continue`
        self.label = code.name("return")
        self.returns: list[tuple[Draft, Value]] = []

    def loop(self, node: ast.For | ast.While) -> None:
        raise NotImplementedError

    def run(self, body: list[ast.stmt]) -> None:
        for statement in body:
            if self.reachable:
                with self.at(statement):
                    self._run(statement)

    def _run(self, node: ast.stmt) -> None:
        code = self.code
        match node:
            case ast.Expr(ast.Call() as call) | ast.Return(ast.Call() as call):
                with self.at(call):
                    result = self.call(call)
                if isinstance(result, Unusable) and result.raised:
                    self.reachable = False
                elif isinstance(node, ast.Return):
                    self.leave(result)
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assign(targets, value):
                self._assignment(targets, self.evaluate(value))
            case ast.AnnAssign(target, _, value):
                self._assignment([target] if value else [], self.evaluate(value))
            case ast.AugAssign():
                self._update(node)
            case ast.If():
                self._branch(node)
            case ast.For() | ast.While():
                self.loop(node)
            case ast.Break() | ast.Continue():
                self.jump(self.loops[-1][isinstance(node, ast.Continue)])
            case ast.Return(value):
                self.leave(self.evaluate(value))
            case ast.Raise(ast.expr() as error):
                text.throw(code, self.evaluate(error), located=self.function.library)
                self.reachable = False
            case ast.Assert(test, message):
                if (failed := scalars.negate(self.test(test))) != FALSE:
                    with code.when(failed):
                        text.throw(code, Raised(AssertionError, (self.evaluate(message),) if message else ()))
                    self.reachable = not isinstance(failed, Const)
            case ast.FunctionDef(name, decorator_list=[]):
                self.names[name] = self.closure(node)
            case ast.Global(names) if self.locals.isdisjoint(names):
                pass
            case ast.Pass():
                pass
            case _:
                keyword = _KEYWORDS.get(type(node), type(node).__name__.lower())
                raise code.outside(f"this `{keyword}` statement cannot be used in a kernel")

    def edge(self) -> list[Edge]:
        """The path that ends here, if there is one."""
        return [Edge(self.code.gap(), dict(self.names))] if self.reachable else []

    def meet(self, edges: list[Edge], live: frozenset[str]) -> None:
        self.reachable = bool(edges)
        self.names = joins.join(self.code, edges, live, self.carriers)

    def jump(self, target: Target) -> None:
        target.edges += self.edge()
        self.code.emit(Exit, target.label)
        self.reachable = False

    def leave(self, value: Value) -> None:
        self.returns.append((self.code.gap(), value))
        self.code.emit(Exit, self.label)
        self.reachable = False

    def _branch(self, node: ast.If) -> None:
        test = self.test(node.test)
        if isinstance(test, Const):
            return self.run(node.body if test.value else node.orelse)
        before, edges, bodies = self.names, [], []
        for statements in (node.body, node.orelse):
            self.names, self.reachable = dict(before), True
            with self.code.into() as body:
                self.run(statements)
                edges += self.edge()
            bodies.append(body)
        self.code.emit(If, test, *bodies)
        self.meet(edges, self.live.after[node])

    def _assignment(self, targets: list[ast.expr], value: Value) -> None:
        if len(targets) > 1:
            value = self.named(self.code.hold(value))
        for target in targets:
            self.assign(target, value)

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value)
            case ast.Subscript(container, key):
                value, owner, index = self.sequence([container, key], [value])
                operators.set_item(self.code, owner, index, value, self.function.library)
            case ast.Tuple(targets) | ast.List(targets):
                self._unpack(targets, value)
            case _:
                raise self.code.outside(f"`{ast.unparse(target)}` cannot be assigned in a kernel")

    def _unpack(self, targets: list[ast.expr], value: Value) -> None:
        stars = [number for number, target in enumerate(targets) if isinstance(target, ast.Starred)]
        values = list(iteration.unpacked(self.code, value, None if stars else len(targets)))
        for at in stars:
            rest = slice(at, max(at, at + len(values) - len(targets) + 1))
            values[rest] = [tuple(values[rest])]
        if len(values) != len(targets):
            raise self.code.wrong(f"{describe(value)} does not unpack into {len(targets)} values")
        # A value is set aside only if an earlier target may change it, so that `s, n = s + x, n + 1` stays two sums.
        for number, each in enumerate(values):
            if not all(self._spares(target, each) for target in targets[:number]):
                values[number] = self.code.hold(each)
        for target, each in zip(targets, values):
            self.assign(target.value if isinstance(target, ast.Starred) else target, each)

    def _spares(self, target: ast.expr, value: Value) -> bool:
        if not isinstance(target, ast.Name) or not isinstance(value, Scalar):
            return False
        return self.carriers.get(target.id) not in walk.variables(value.expr)

    def named(self, value: Value) -> Value:
        """A list of numbers becomes an array once it has a name, since it may then be written."""
        if isinstance(value, Listed) and value and all(isinstance(each, Scalar) for each in value):
            return operators.as_list(arrays.as_array(self.code, value))
        return value

    def bind(self, name: str, value: Value) -> None:
        code, carrier = self.code, self.carriers.get(name)
        if name in self.declared:
            value = scalars.converted(arrays.as_scalar(code, value).expr, Element.of(self.declared[name]))
        if carrier and isinstance(value, Scalar):
            value = dataclasses.replace(value, nominal=infer.assigned_type(code, carrier, value))
            if value.dtype == carrier.dtype and not code.is_stable(value.expr):
                code.emit(Assign, carrier, value.expr)
                self.names[name] = dataclasses.replace(value, expr=carrier)
                return
        self.names[name] = code.hold(self.named(value), name)

    def _update(self, node: ast.AugAssign) -> None:
        code, ufunc, trusted = self.code, operators.UFUNCS[type(node.op)], self.function.library
        if not isinstance(node.target, ast.Subscript):
            current, value = self.sequence([node.target, node.value])
            if isinstance(current, Array) and current.is_list:
                raise code.outside("a list's length is fixed in a kernel", "Make an array with `np.array()`.")
            if isinstance(current, Array):
                return arrays.assign(code, current, self._updated(ufunc, current, value))
            return self.assign(node.target, operators.operate(code, ufunc, current, value))
        container, key = self.sequence([node.target.value, node.target.slice])
        key = code.hold(key)
        if isinstance(container, Array) and views.is_mask(key) and isinstance(node.value, ast.Name | ast.Constant):
            if isinstance(value := self.evaluate(node.value), Scalar) and key.ndim == container.ndim:
                arrays.require_shape(code, key, container.shape, "a boolean index does not match the array")
                return arrays.assign(code, container, self._updated(ufunc, container, value), where=key)
        current, value = self.sequence([node.value], [operators.get_item(code, container, key, trusted)])
        operators.set_item(code, container, key, self._updated(ufunc, current, value), trusted)

    def _updated(self, ufunc: np.ufunc, current: Value, value: Value) -> Value:
        result = operators.operate(self.code, ufunc, current, value)
        # While an output's type is being inferred, its dtype is only a guess.
        if isinstance(current, Array) and not self.code.results:
            if not np.can_cast(computing(result.dtype), computing(current.dtype), "same_kind"):
                fix = "Write `a[:] = a + b` to convert, or give the array a wider type."
                raise self.code.wrong(f"an array of {current.dtype} cannot be updated with {result.dtype}", fix)
        return result
