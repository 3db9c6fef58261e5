"""Lowers the expressions of one inlined function."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gufunc.frontend import arrays, constants, iteration, joins, literals, operators, scalars, text, views
from gufunc.frontend.emitter import Emitter, finished
from gufunc.frontend.frozen import Function
from gufunc.frontend.library.attributes import get_attribute
from gufunc.frontend.library.registry import public_name
from gufunc.frontend.liveness import assigned
from gufunc.frontend.scalars import negate, python_number
from gufunc.frontend.source import Definition
from gufunc.frontend.values import Index, Listed, Scalar, Text, Unusable, Value
from gufunc.ir import walk
from gufunc.ir.nodes import BOOL, INDEX, Assign, Const, Expr, If
from gufunc.ir.ops import FALSE, TRUE, select

_LONGEST_CHAIN = 32  # operations in one expression of the IR, which every stage walks by recursion
_EXHAUSTING = (sum, min, max, sorted, list, tuple)  # they take every item of their argument at once
_NAMES = {ast.Dict: "a dict", ast.Set: "a set", ast.DictComp: "a dict", ast.SetComp: "a set", ast.Yield: "`yield`"}


@dataclass(frozen=True, eq=False)
class Closure:
    """A function defined inside a kernel."""

    tree: Definition
    scope: Expressions
    defaults: dict[str, Value]


class Expressions:
    def __init__(self, code: Emitter, function: Function, tree: Definition, scope: Expressions | None) -> None:
        self.code, self.function, self.tree, self.scope = code, function, tree, scope
        self.names: joins.Names = {}
        self.locals = assigned(tree.body if isinstance(tree, ast.FunctionDef) else [tree.body])
        self.awaited: frozenset[str] = frozenset()  # assigned later in an enclosing loop, to a type not yet known
        self._conditional = False

    def assign(self, target: ast.expr, value: Value) -> None:
        raise NotImplementedError

    @contextlib.contextmanager
    def at(self, node: ast.stmt | ast.expr) -> Iterator[None]:
        """Marks what is emitted as coming from `node`. The library's loops keep the line of the user's call."""
        code, outer = self.code, (self.code.site, self.code.line)
        code.site += (node,)
        if self.function.source and not self.function.library:
            code.line = self.function.source.line(node)
        yield
        code.site, code.line = outer

    def evaluate(self, node: ast.expr | None) -> Value:
        if node is None:
            return None
        with self.at(node):
            value = self._evaluate(node)
            if isinstance(value, Unusable):
                fix = "Give it one kind of value on every path, or use two names."
                raise self.code.outside(value.reason, "Check its arguments." if value.raised else fix)
            return value

    def _evaluate(self, node: ast.expr) -> Value:
        code = self.code
        match node:
            case ast.Constant(value):
                return constants.lift(code, value)
            case ast.Name(name):
                return self.look_up(name)
            case ast.Attribute(owner, name):
                return get_attribute(code, self.evaluate(owner), name)
            case ast.Subscript(container, key):
                owner, index = self.sequence([container, key])
                return operators.get_item(code, owner, index, self.function.library)
            case ast.Slice(lower, upper, step):
                return slice(*self.sequence([lower, upper, step]))
            case ast.Tuple(items) | ast.List(items):
                return (tuple if isinstance(node, ast.Tuple) else Listed)(self.sequence(items))
            case ast.UnaryOp(ast.Not(), operand):
                return python_number(negate(self.test(operand)))
            case ast.UnaryOp() if (known := literals.value_of(node)) is not None:
                return scalars.number(known)
            case ast.UnaryOp(operator, operand):
                return operators.operate(code, operators.UFUNCS[type(operator)], self.evaluate(operand))
            case ast.BinOp():
                return self._chain(node)
            case ast.Compare(left, comparisons, others):
                first, second = self.sequence([left, others[0]])
                return self._compare(first, second, comparisons, others[1:])
            case ast.BoolOp(operator, operands):
                return self._boolean(operator, operands, self.evaluate)
            case ast.IfExp(test, then, otherwise):
                return self._either(self.test(test), lambda: self.evaluate(then), lambda: self.evaluate(otherwise))
            case ast.Call():
                return self.call(node)
            case ast.JoinedStr(parts):
                return text.joined(code, self.sequence(parts))
            case ast.FormattedValue(value, _, spec):
                return self._formatted(*self.sequence([value, spec]))
            case ast.Lambda():
                return self.closure(node)
            case ast.NamedExpr(ast.Name(name), value) if not (self._conditional and name in self.names):
                self.names[name] = code.hold(self.evaluate(value), name)
                return self.names[name]
            case ast.ListComp(item, [clause]):
                return self._comprehension(item, clause, self.evaluate(clause.iter))
            case ast.GeneratorExp(item, [clause]):
                return self._generator_expression(item, clause)
        raise code.outside(f"{_NAMES.get(type(node), f'`{ast.unparse(node)}`')} cannot be used in a kernel")

    def _chain(self, last: ast.BinOp) -> Value:
        """`a + b + c + ...` in a loop: formulas from computer algebra have more terms than the stack has frames."""
        links = [last]
        while isinstance(links[-1].left, ast.BinOp):
            links.append(links[-1].left)
        first = links[-1].left
        known = literals.value_of(first)
        while links and known is not None:
            if (further := literals.combined(links[-1].op, known, literals.value_of(links[-1].right))) is None:
                break
            known = further
            links.pop()
        value = self.evaluate(first) if known is None else scalars.number(known)
        for count, link in enumerate(reversed(links), 1):
            with self.at(link):
                operands = self.sequence([link.right], [value])
                value = operators.operate(self.code, operators.UFUNCS[type(link.op)], *operands)
                value = value if count % _LONGEST_CHAIN else self.code.hold(value)
        return value

    def look_up(self, name: str) -> Value:
        if name in self.names:
            return self.names[name]
        if name in self.awaited:
            # The narrowest number, which adds nothing to the types around it. The loop is lowered again.
            return dataclasses.replace(python_number(self.code.variable(name, np.dtype(np.int8))), literal=False)
        if name in self.locals:
            raise self.code.outside(f"`{name}` is read before it is assigned", "Assign it first.")
        if self.scope:
            return self.scope.look_up(name)
        if name not in self.function.names:
            raise self.code.wrong(f"name `{name}` is not defined", "Define or import it before the ufunc is built.")
        return constants.lift(self.code, self.function.names[name])

    def sequence(self, nodes: Sequence[ast.expr | None], before: Sequence[Value] = ()) -> list[Value]:
        """The values `before`, then those of `nodes` in order, each safe from the writes of those after it."""
        code, values = self.code, list(before)
        for node in nodes:
            gap, mark = code.gap(), len(code.ledger.events)
            starred = isinstance(node, ast.Starred)
            value = self.evaluate(node.value if isinstance(node, ast.Starred) else node)
            if written := code.ledger.written_since(mark):
                with code.into(gap):
                    values = [code.hold(each) if _loaded(each) & written else each for each in values]
            values.extend(iteration.unpacked(code, value) if starred else [value])
        return values

    def test(self, node: ast.expr) -> Expr:
        if isinstance(node, ast.BoolOp):
            return self._boolean(node.op, node.values, lambda each: python_number(self.test(each))).expr
        with self.at(node):
            return operators.truth(self.code, self.evaluate(node))

    def _boolean(self, operator: ast.boolop, nodes: list[ast.expr], evaluate: Callable[[ast.expr], Value]) -> Value:
        first = evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        conjunction = isinstance(operator, ast.And)
        is_bool = isinstance(first, Scalar) and first.dtype == BOOL
        first = first if is_bool else self.code.hold(first)
        settled = python_number(FALSE if conjunction else TRUE) if is_bool else first
        branches = [lambda: self._boolean(operator, nodes[1:], evaluate), lambda: settled]
        return self._either(operators.truth(self.code, first), *(branches if conjunction else branches[::-1]))

    def _compare(self, left: Value, right: Value, comparisons: list[ast.cmpop], rest: list[ast.expr]) -> Value:
        if not rest:
            return operators.compare(self.code, comparisons[0], left, right)
        right = self.code.hold(right)
        test = operators.truth(self.code, operators.compare(self.code, comparisons[0], left, right))
        return self._either(
            test,
            lambda: self._compare(right, self.evaluate(rest[0]), comparisons[1:], rest[1:]),
            lambda: python_number(FALSE),
        )

    def _either(self, test: Expr, *branches: Callable[[], Value]) -> Value:
        """The value of the first branch if `test` holds, else of the second. Only that one is evaluated."""
        if isinstance(test, Const):
            return branches[not test.value]()
        code, paths = self.code, []
        outer, self._conditional = self._conditional, True
        for branch in branches:
            with code.into() as body:
                paths.append((body, branch()))
        self._conditional = outer
        form = joins.form_of(code, "value", [value for _, value in paths])
        if isinstance(form, joins.ScalarForm) and not any(finished(body) for body, _ in paths):
            chosen = select(test, *(scalars.cast(value.expr, form.dtype) for _, value in paths))
            return Scalar(chosen, form.nominal, form.literal)
        code.emit(If, test, *(body for body, _ in paths))
        return joins.join_values(code, "value", paths)

    def call(self, node: ast.Call) -> Value:
        callee, *values = self.sequence([node.func, *node.args, *(keyword.value for keyword in node.keywords)])
        count = len(values) - len(node.keywords)
        keywords: dict[str, Value] = {}
        for keyword, value in zip(node.keywords, values[count:]):
            if keyword.arg is None and not isinstance(value, CollectedKeywords):
                raise self.code.outside("`**` passes on only a function's own keyword arguments")
            keywords.update({keyword.arg: value} if keyword.arg else value.values)
        with self.code.within(public_name(callee)):
            return self.code.call(callee, *values[:count], **keywords)

    def _formatted(self, value: Value, spec: Text | None) -> Text:
        if spec and spec.numbers:
            raise self.code.outside("a format specification must be a constant")
        return text.as_text(self.code, value, "".join(map(str, spec.pieces)) if spec else "")

    def closure(self, tree: Definition) -> Closure:
        positional = [*tree.args.posonlyargs, *tree.args.args]
        given = [*zip(positional[::-1], tree.args.defaults[::-1]), *zip(tree.args.kwonlyargs, tree.args.kw_defaults)]
        return Closure(tree, self, {each.arg: self.code.hold(self.evaluate(node)) for each, node in given if node})

    def _generator_expression(self, item: ast.expr, clause: ast.comprehension) -> Value:
        """Its items are made here, where Python makes each when it is wanted. With random draws, that would show."""
        code, source = self.code, self.evaluate(clause.iter)
        draws = code.draws
        items = self._comprehension(item, clause, source)
        match code.site[-2]:
            case ast.Call(ast.Name(name), [_], []) if self.look_up(name) in _EXHAUSTING:
                return items
        if code.draws > draws:
            fix = "Write a list comprehension to draw for every item, or a loop to stop early."
            raise code.outside("a generator expression that draws random numbers may be used only in part", fix)
        return items

    def _comprehension(self, item: ast.expr, clause: ast.comprehension, source: Value) -> Value:
        code = self.code
        inner = type(self)(code, self.function, ast.Lambda(self.tree.args, item), self)

        def evaluated(value: Value) -> Value:
            inner.assign(clause.target, value)
            return code.hold(inner.evaluate(item))

        if isinstance(source, tuple) and not clause.ifs:
            return Listed(map(evaluated, code.hold(source)))
        items = iteration.in_line(code, source)

        def at(index: Index) -> Scalar:
            return arrays.as_scalar(code, evaluated(items.at(index)))

        result = arrays.allocate(code, items.shape, arrays.probe(code, at, 1), "list")
        if not clause.ifs:
            with code.nest(items.shape) as index:
                arrays.store(code, result, index, at(index))
            return operators.as_list(result)
        code.carried.add(count := code.variable("count", INDEX))
        code.emit(Assign, count, scalars.ZERO)
        with code.nest(items.shape) as index:
            inner.assign(clause.target, items.at(index))
            with code.when(inner.test(ast.BoolOp(ast.And(), clause.ifs))):
                arrays.store(code, result, (count,), arrays.as_scalar(code, inner.evaluate(item)))
                code.emit(Assign, count, scalars.build("add", count, 1))
        return operators.as_list(views.window(result, 0, scalars.ZERO, count))


@dataclass(frozen=True, eq=False)
class CollectedKeywords:
    """What a `**` parameter collects."""

    values: dict[str, Value]


def _loaded(value: Value) -> set[str]:
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, tuple):
        return {name for each in value for name in _loaded(each)}
    return {load.buffer for load in walk.loads(value.expr)} if isinstance(value, Scalar) else set()
