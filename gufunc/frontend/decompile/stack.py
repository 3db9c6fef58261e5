"""Runs straight-line steps on a stack of syntax trees, which gives expressions and simple statements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from gufunc.frontend.decompile import calls
from gufunc.frontend.decompile.flow import Step
from gufunc.frontend.decompile.opcodes import Unrecoverable
from gufunc.frontend.decompile.syntax import combined, first_line, literal, negated, placed, sliced

Define = Callable[[CodeType], ast.FunctionDef | ast.Lambda]

_UNARY = {"UNARY_POSITIVE": ast.UAdd, "UNARY_NEGATIVE": ast.USub, "UNARY_INVERT": ast.Invert, "UNARY_NOT": ast.Not}
_CONVERSIONS = (-1, *b"sra")


class Target(ast.expr):
    """An item of a loop or of an unpacking. The store that takes it off the stack fills `elts[at]`."""

    def __init__(self, elts: list[Any], at: int, starred: bool = False) -> None:
        self.elts, self.at, self.starred = elts, at, starred


class Hidden(ast.expr):
    """What the source does not name: an enclosing loop's iterator, or a variable that a comprehension sets aside."""


class Failure(ast.expr):
    """The `AssertionError` of an `assert`."""


class Chain(ast.Compare):
    """A chained comparison that has more links to come."""


class Updated(ast.BinOp):
    """The result of an augmented operator."""


class Stack:
    """Checks little, since whatever it makes is compiled again and compared with the original."""

    def __init__(self, define: Define, values: Sequence[ast.expr] = ()) -> None:
        self.values: list[Any] = list(values)
        self.statements: list[ast.stmt] = []
        self._define = define  # makes the tree of an inner function
        self._ages: dict[ast.AST, int] = {}
        self._stores: list[tuple[ast.expr, Any]] = []  # the targets and values of the assignment under way

    def run(self, steps: Sequence[Step]) -> Stack:
        for step in steps:
            if (value := self._value(step.name, step.argument)) is None:
                self._effect(step)
            else:
                self._push(placed(value, step.span.lineno) if step.span.lineno else value)
        return self

    def pop(self) -> Any:
        return self._take(1)[0]

    def _take(self, count: int) -> list[Any]:
        if count > len(self.values):
            raise Unrecoverable("a value comes from another block")
        at = len(self.values) - count
        self.values, taken = self.values[:at], self.values[at:]
        return taken

    def _push(self, value: ast.AST) -> None:
        self._ages.setdefault(value, len(self._ages))
        self.values.append(value)

    def _value(self, name: str, argument: Any) -> Any:
        """What a step leaves in place of its operands, or None if it is no expression."""
        match name:
            case "LOAD_CONST":
                return self._define(argument) if isinstance(argument, CodeType) else literal(argument)
            case "LOAD_FAST" | "LOAD_DEREF" | "LOAD_GLOBAL":
                return ast.Name(argument)
            case "LOAD_BUILTIN":
                return Failure()
            case "LOAD_FAST_AND_CLEAR" | "RETURN_GENERATOR":
                return Hidden()
            case "LOAD_ATTR":
                return ast.Attribute(self.pop(), argument)
            case "BINARY_SUBSCR" | "BINARY_SLICE":
                return self._subscript(name)
            case "BINARY_OP":
                left, right = self._take(2)
                operator = _parsed(argument.removesuffix("=")).op
                return (Updated if argument.endswith("=") else ast.BinOp)(left, operator, right)
            case "COMPARE" | "LINK":
                left, right = self._take(2)
                start = left if isinstance(left, Chain) else Chain(left, [], [])
                kind = Chain if name == "LINK" else ast.Compare
                return kind(start.left, start.ops + _parsed(argument).ops, [*start.comparators, right])
            case "CALL" | "CALL_KW":
                names = ast.literal_eval(self.pop()) if name == "CALL_KW" else ()
                return calls.call(self._take(argument + 1), names)
            case "CALL_FUNCTION_EX":
                return calls.starred_call(*self._take(2 + argument))
            case "SET_FUNCTION_ATTRIBUTE":
                return calls.with_attribute(argument, *self._take(2))
            # The steps below stand for branches and loops inside an expression.
            case "NEGATE":
                return negated(self.pop())
            case "COMBINE":
                operator, right = argument
                return combined(operator, self.pop(), right)
            case "CHOOSE":
                return ast.IfExp(self.pop(), *argument)
            case "COMPREHEND":
                kind, item, target, tests = argument
                clause = ast.comprehension(target, self._take(2 if kind is ast.ListComp else 1)[-1], tests, 0)
                return kind(item, [clause])
        return ast.UnaryOp(_UNARY[name](), self.pop()) if name in _UNARY else self._display(name, argument)

    def _subscript(self, name: str) -> ast.Subscript:
        key = sliced(self._take(2)) if name.endswith("SLICE") else self.pop()
        return ast.Subscript(self.pop(), key)

    def _display(self, name: str, argument: Any) -> Any:
        """Tuples, lists, slices, dicts and f-strings."""
        match name:
            case "BUILD_TUPLE":
                return ast.Tuple(self._take(argument))
            case "BUILD_LIST":
                return ast.List(self._take(argument))
            case "BUILD_SLICE":
                lower, upper, *step = self._take(argument)
                bounds = sliced([lower, upper])
                return ast.Slice(bounds.lower, bounds.upper, *step)  # even a step of None, which compiles otherwise
            case "LIST_APPEND" | "LIST_EXTEND" if argument == 1:
                start, more = self._take(2)
                return ast.List(start.elts + ([more] if name == "LIST_APPEND" else calls.spread(more, not start.elts)))
            case "LIST_TO_TUPLE":
                return ast.Tuple(self.pop().elts)
            case "BUILD_MAP":
                items = self._take(2 * argument)
                return ast.Dict(items[::2], items[1::2])
            case "BUILD_CONST_KEY_MAP":
                return ast.Dict(self.pop().elts, self._take(argument))
            case "DICT_MERGE":
                start, more = self._take(2)
                keys, values = (more.keys, more.values) if isinstance(more, ast.Dict) else ([None], [more])
                return ast.Dict(start.keys + keys, start.values + values)
            case "CONVERT_VALUE":
                return ast.FormattedValue(self.pop(), _CONVERSIONS[argument], None)
            case "FORMAT":
                conversion, has_spec = argument
                spec, value = ast.JoinedStr(_pieces(self.pop())) if has_spec else None, self.pop()
                if isinstance(value, ast.FormattedValue):
                    return ast.JoinedStr([ast.FormattedValue(value.value, value.conversion, spec)])
                return ast.JoinedStr([ast.FormattedValue(value, _CONVERSIONS[conversion], spec)])
            case "BUILD_STRING":
                return ast.JoinedStr([piece for each in self._take(argument) for piece in _pieces(each)])
        return None

    def _effect(self, step: Step) -> None:
        name, argument, line = step.name, step.argument, step.span.lineno
        match name:
            case "MARK" | "GET_ITER" | "MAKE_FUNCTION":
                pass
            case "COPY":
                taken = self._take(argument)
                self.values += taken + taken[:1]
            case "SWAP":
                self.values[:0] = [Hidden() for _ in range(argument - len(self.values))]
                self.values[-1], self.values[-argument] = self.values[-argument], self.values[-1]
            case "STORE_FAST" | "STORE_DEREF":
                self._store(placed(ast.Name(argument), line))
            case "STORE_ATTR":
                self._store(ast.Attribute(self.pop(), argument))
            case "STORE_SUBSCR" | "STORE_SLICE":
                self._store(self._subscript(name))
            case "UNPACK_SEQUENCE":
                self._unpack(argument, None)
            case "UNPACK_EX":
                after, before = divmod(argument, 256)
                self._unpack(before + 1 + after, before)
            case "POP_TOP" if self.values and isinstance(self.values[-1], Target):
                self._store(ast.Name("_"))  # a store that the next one would overwrite
            case "POP_TOP":
                if self.values and not isinstance(value := self.pop(), Hidden):
                    self._emit(ast.Expr(value))
            case "RETURN_VALUE":
                self._emit(placed(ast.Return(self.pop()), line))
            case "RAISE_VARARGS" if argument:
                self._emit(placed(_raising(self._take(len(self.values))), line))
            case _:
                raise Unrecoverable(name)

    def _emit(self, statement: ast.stmt) -> None:
        self.statements.append(placed(statement, first_line(statement)))

    def _unpack(self, count: int, star: int | None) -> None:
        targets: list[Any] = [ast.Name("_")] * count
        items = [Target(targets, at, at == star) for at in reversed(range(count))]
        self._store(ast.Tuple(targets), items)

    def _store(self, target: ast.expr, items: Sequence[Target] = ()) -> None:
        value = self.pop()
        if isinstance(value, Target):
            value.elts[value.at] = ast.Starred(target) if value.starred else target
        elif self.values and self.values[-1] is value:
            self.values.pop()
            self._push(ast.NamedExpr(target, value))  # type: ignore[arg-type]
        elif not isinstance(value, Hidden):
            self._stores.append((target, value))
        self.values += items
        if self._stores and not self.values:
            # `a, b = x, y` builds no tuple, and may store in either order.
            targets, values = zip(*sorted(self._stores, key=lambda store: self._ages[store[1]]))
            self._stores = []
            if len(targets) > 1:
                self._emit(ast.Assign([ast.Tuple(list(targets))], ast.Tuple(list(values))))
            else:
                self._emit(_assignment(targets[0], values[0]))


def _assignment(target: Any, value: Any) -> ast.stmt:
    if isinstance(value, ast.FunctionDef):
        return value
    if isinstance(value, Updated):
        return ast.AugAssign(target, value.op, value.right)
    targets = [target]
    while isinstance(value, ast.NamedExpr):  # `a = b = x` compiles as `b = (a := x)` does
        targets, value = [value.target, *targets], value.value
    return ast.Assign(targets, value)


def _raising(values: list[ast.expr]) -> ast.stmt:
    match values:
        case [Failure()]:
            return ast.Assert(ast.Constant(False), None)
        case [Failure(), ast.Call(message)]:  # it is passed in the place of `self`, and so was taken for the callee
            return ast.Assert(ast.Constant(False), message)
    return ast.Raise(*values[:2])


def _parsed(symbol: str) -> Any:
    return ast.parse(f"a {symbol} b", mode="eval").body


def _pieces(text: ast.expr) -> list[ast.expr]:
    return text.values if isinstance(text, ast.JoinedStr) else [text]
