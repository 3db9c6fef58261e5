"""The IR as short text, for dumps, tests and the manual. Nothing parses it.

It reads like Python. A bare number is an int64 or a float64, and `f32(x)` is a cast. The integer operations that wrap
are `+%`, `-%` and `*%`. On integers, `+`, `-`, `*`, `/` and `%` are the indexing operations, which cannot overflow.
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gufunc.ir import nodes
from gufunc.ir.nodes import (
    Body,
    Buffer,
    Const,
    Expr,
    Fold,
    For,
    If,
    Kernel,
    Launch,
    Load,
    Op,
    Program,
    Space,
    Stmt,
    Var,
)

# How tightly an expression binds. Bitwise operators share a level, and their compound arguments are always bracketed.
_SELECT, _OR, _AND, _NOT, _COMPARISON, _BITWISE, _SUM, _PRODUCT, _SIGN, _ATOM = range(10)
_INFIX = {
    _OR: {"or": "or"},
    _AND: {"and": "and"},
    _COMPARISON: {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="},
    _BITWISE: {"bitand": "&", "bitor": "|", "bitxor": "^", "shl": "<<", "shr": ">>"},
    _SUM: {"add": "+", "sub": "-", "iadd": "+", "isub": "-"},
    _PRODUCT: {"mul": "*", "div": "/", "floordiv": "//", "imul": "*", "idiv": "/", "imod": "%"},
}
_OPERATORS = {name: (symbol, level) for level, symbols in _INFIX.items() for name, symbol in symbols.items()}
_PREFIX = {"not": ("not ", _NOT), "neg": ("-", _SIGN), "invert": ("~", _SIGN)}


def text(code: Kernel | Program | Launch | Fold | Body | Stmt | Expr) -> str:
    match code:
        case Kernel():
            return _suite(_heading("kernel", code.name, code.buffers), [*_locals(code.buffers), *map(text, code.body)])
        case Program():
            parameters = [f"parameters {_listed(code.parameters)}"] if code.parameters else []
            inside = [*parameters, *_locals(code.buffers), *map(text, code.launches)]
            return _suite(_heading("program", code.name, code.buffers, flat=True), inside)
        case Launch():
            doubling = f", doubling={text(code.doubling)}" if code.doubling else ""
            return _suite(f"launch(blocks={text(code.blocks)}, threads={code.threads}{doubling})", map(text, code.body))
        case Fold():
            return _fold(code)
        case tuple():
            return "\n".join(map(text, code))
        case Const() | Var() | Load() | Op():
            return _expression(code)[0]
    return _statement(code)


def type_name(dtype: np.dtype) -> str:
    return f"{dtype.kind}{8 * dtype.itemsize}" if dtype.kind in "iufc" else dtype.name


def _suite(heading: str, parts: Iterable[str]) -> str:
    return f"{heading}:\n" + textwrap.indent("\n".join(parts) or "pass", "    ")


def _listed(values: Iterable[Expr]) -> str:
    return ", ".join(map(text, values))


def _declaration(buffer: Buffer, flat: bool = False) -> str:
    return f"{buffer.name}: {type_name(buffer.dtype)}[{':' if flat else _listed(buffer.shape)}]"


def _heading(keyword: str, name: str, buffers: Iterable[Buffer], flat: bool = False) -> str:
    operands = (_declaration(buffer, flat) for buffer in buffers if buffer.space is Space.OPERAND)
    return f"{keyword} {name}({', '.join(operands)})"


def _locals(buffers: Iterable[Buffer]) -> Iterator[str]:
    return (f"{each.space.name.lower()} {_declaration(each)}" for each in buffers if each.space is not Space.OPERAND)


def _statement(statement: Stmt) -> str:
    match statement:
        case nodes.Assign(var, value):
            return f"{var.name} = {text(value)}"
        case nodes.Atomic(buffer, index, value, operation):
            return f"atomic {operation}({buffer}[{_listed(index)}], {text(value)})"
        case nodes.Store(buffer, index, value):
            return f"{buffer}[{_listed(index)}] = {text(value)}"
        case If():
            return _branch(statement)
        case For():
            return _loop(statement)
        case nodes.While(body):
            return _suite("while True", map(text, body))
        case nodes.Block(label, body):
            return _suite(f"block {label}", map(text, body))
        case nodes.Exit(label):
            return f"exit {label}"
        case nodes.Break():
            return "break"
        case nodes.Effect():
            return _effect(statement)
        case nodes.Transpose(target, to, source, at, width, to_pitch, at_pitch):
            sides = f"{target}[{_listed(to)}] by {text(to_pitch)} = {source}[{_listed(at)}] by {text(at_pitch)}"
            return f"{sides}, {width} square, transposed"
        case nodes.Copy(target, to, source, at, width):
            return f"{target}[{_listed(to)}] = {source}[{_listed(at)}], {width} wide"
        case nodes.Barrier(mask):
            return f"barrier({'' if mask is None else text(mask)})"
        case nodes.Sort(keys, count, order):
            return f"sort {keys}[:{text(count)}]" + (f" into the positions {order}" if order else "")
        case nodes.Select(keys, count, rank, picked):
            return f"{picked} = select rank {text(rank)} of {keys}[:{text(count)}]"
    raise TypeError(f"{statement!r} is no part of the IR")


def _branch(branch: If) -> str:
    first = _suite(f"if {text(branch.test)}", map(text, branch.then))
    match branch.orelse:
        case ():
            return first
        case (If() as second,):
            return f"{first}\nel{_branch(second)}"
    return f"{first}\n{_suite('else', map(text, branch.orelse))}"


def _loop(loop: For) -> str:
    bounds = [loop.start, loop.stop, loop.step]
    if loop.step == Const(1, nodes.INDEX):
        bounds = [loop.stop] if loop.start == Const(0, nodes.INDEX) else [loop.start, loop.stop]
    marks = "rare " * loop.rare + "unrolled " * loop.unroll + "vector " * loop.vector
    marks += "parallel " * (loop.folds is not None)
    inside = [*map(text, loop.folds or ()), *map(text, loop.body)]
    return _suite(f"{marks}for {loop.counter.name} in range({_listed(bounds)})", inside)


def _fold(fold: Fold) -> str:
    properties = [name for name, value in vars(fold).items() if value is True]
    properties += [f"level {fold.level}"] if fold.level else []
    if bins := fold.bins:
        properties.append(f"bin {bins.counter.name} of {text(bins.count)} in {_listed(bins.storage)}")
    heading = f"fold {_listed(fold.state)} from {_listed(fold.seed)} with {_listed(fold.other)}"
    return _suite(f"{heading} ({', '.join(properties)})" if properties else heading, map(text, fold.combine))


def _effect(effect: nodes.Effect) -> str:
    def template(pieces: Iterable[Any]) -> str:
        return repr("".join("{}" if isinstance(piece, nodes.Slot) else str(piece) for piece in pieces))

    match effect.action:
        case nodes.Raise(exception, arguments):
            action = f"raise {exception.__name__}({', '.join(map(template, arguments))})"
        case nodes.Print(pieces):
            action = f"print({template(pieces)})"
        case nodes.Call(operands):
            action = f"call({', '.join(operands)})"
    return f"{action} with {_listed(effect.args)}" if effect.args else action


def _bound(value: Expr, least: int) -> str:
    """`value`, in brackets unless it binds at least this tightly."""
    spelling, level = _expression(value)
    return spelling if level >= least else f"({spelling})"


def _expression(value: Expr) -> tuple[str, int]:
    match value:
        case Const() if value.dtype.name in ("bool", "int64", "float64"):
            return repr(value.value), _ATOM
        case Const():
            return f"{type_name(value.dtype)}({value.dtype.type(value.value)!s})", _ATOM
        case Var():
            return value.name, _ATOM
        case Load():
            return f"{value.buffer}[{_listed(value.index)}]", _ATOM
        case Op("select", (test, then, orelse)):
            return f"{_bound(then, _OR)} if {_bound(test, _OR)} else {_bound(orelse, _SELECT)}", _SELECT
        case Op("cast"):
            return f"{type_name(value.dtype)}({_listed(value.args)})", _ATOM
        case Op("bitcast"):
            return f"bitcast({_listed(value.args)}, {type_name(value.dtype)})", _ATOM
        case Op(name, (argument,)) if name in _PREFIX:
            symbol, level = _PREFIX[name]
            return symbol + _bound(argument, level), level
        case Op(name, (left, right)) if name in _OPERATORS:
            symbol, level = _OPERATORS[name]
            if name in ("add", "sub", "mul") and value.dtype.kind in "iu":
                symbol += "%"
            least = {_COMPARISON: (_SUM, _SUM), _BITWISE: (_SIGN, _SIGN)}.get(level, (level, level + 1))
            return f"{_bound(left, least[0])} {symbol} {_bound(right, least[1])}", level
    return f"{value.name}({_listed(value.args)})", _ATOM
