"""Parses layouts such as `(m?,k),(k,n?)->(m?,n?)`, and computes the sizes that they spell as formulas."""

from __future__ import annotations

import ast
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

Dimension = str | int  # a name, a literal size, or the text of a formula

MOST_OPERANDS = 128  # twice NumPy's limit
MOST_DIMENSIONS = 64  # of one operand, as of a NumPy array
LONGEST_DIMENSION = 200  # characters in a name or a formula
LARGEST_SIZE = 2**63 - 1

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[..., int]] = {"min": min, "max": max}


@dataclass(frozen=True)
class Layout:
    text: str
    inputs: tuple[tuple[Dimension, ...], ...]
    outputs: tuple[tuple[Dimension, ...], ...]
    optional: frozenset[Dimension] = frozenset()

    @property
    def operands(self) -> tuple[tuple[Dimension, ...], ...]:
        return self.inputs + self.outputs

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        """Each dimension once, in order of appearance."""
        return tuple(dict.fromkeys(dimension for core in self.operands for dimension in core))

    def role(self, position: int) -> str:
        """What messages call an operand."""
        return f"argument {position}" if position < len(self.inputs) else f"output {position - len(self.inputs)}"


def is_name(dimension: Dimension) -> bool:
    return isinstance(dimension, str) and dimension.isidentifier()


def compute(dimension: Dimension, sizes: Mapping[Any, int]) -> int:
    """The value of a literal size or a formula."""
    if isinstance(dimension, int):
        return dimension
    return _value(expression(dimension.removesuffix("?")), sizes)


def expression(text: str) -> ast.expr:
    """The syntax of `text`, which is read and never run."""
    if "#" in text:
        raise SyntaxError("'#' has no meaning here")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip(), mode="eval").body
    except (ValueError, MemoryError, RecursionError):  # a null, half of a character, or too deep a nest
        raise SyntaxError("it cannot be read") from None


def parse_layout(given: Any) -> Layout:
    if not isinstance(given, str):
        raise TypeError(f"a layout is a string such as '(n)->()', not {given!r}")
    try:
        return _parse("".join(given.split()))
    except ValueError as error:
        raise ValueError(
            f"bad layout {quoted(given)}: {error}. "
            "Give each operand's core dimensions in parentheses, as in '(m,n),(n)->(m)'"
        ) from None


def quoted(given: Any) -> str:
    """For a message, which a huge text must not bury."""
    text = repr(given)
    return text if len(text) <= 2 * LONGEST_DIMENSION else f"{text[:LONGEST_DIMENSION]}..."


def _parse(text: str) -> Layout:
    left, _, right = text.partition("->")
    inputs, outputs = ([_split(_unwrapped(operand)) for operand in _split(side)] for side in (left, right))
    if not inputs:
        raise ValueError("it has no inputs")
    if len(inputs + outputs) > MOST_OPERANDS:
        raise ValueError(f"it has {len(inputs + outputs):,} operands, and the limit is {MOST_OPERANDS}")
    if (rank := max(map(len, inputs + outputs))) > MOST_DIMENSIONS:
        raise ValueError(f"an operand has {rank:,} core dimensions, and the limit is {MOST_DIMENSIONS}")
    words = dict.fromkeys(word for core in inputs + outputs for word in core)
    for word in words:
        if len(word) > LONGEST_DIMENSION:
            raise ValueError(f"a dimension has {len(word):,} characters, and the limit is {LONGEST_DIMENSION}")
        if f"{word}?" in words and not word.isdecimal():
            raise ValueError(f"{word!r} must be marked optional everywhere or nowhere")
    names = {word.removesuffix("?") for word in words}
    dimensions = {word: _dimension(word, names) for word in words}
    return Layout(
        text,
        tuple(tuple(dimensions[word] for word in core) for core in inputs),
        tuple(tuple(dimensions[word] for word in core) for core in outputs),
        frozenset(dimensions[word] for word in words if word.endswith("?")),
    )


def _unwrapped(operand: str) -> str:
    if not (operand.startswith("(") and operand.endswith(")")):
        raise ValueError(f"{quoted(operand)} is not in parentheses")
    return operand[1:-1]


def _split(text: str) -> list[str]:
    """The parts between the commas that lie outside all parentheses. A last comma is allowed."""
    parts, start, depth = [], 0, 0
    for at, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            break
        if character == "," and depth == 0:
            parts.append(text[start:at])
            start = at + 1
    if depth:
        raise ValueError("a parenthesis or a comma is missing")
    return [*parts, text[start:]] if text[start:] else parts


def _dimension(word: str, names: set[str]) -> Dimension:
    bare = word.removesuffix("?")
    if bare.isidentifier():
        return bare
    if word.isdecimal():
        if int(word) > LARGEST_SIZE:
            raise ValueError(f"no array has a length of {word}")
        return int(word)
    try:
        used = list(_names(expression(bare)))
    except SyntaxError:
        raise ValueError(f"{word!r} is not a name, a size, or a formula in + - * // % min max") from None
    for name in used:
        if name not in names:
            raise ValueError(f"{word!r} uses {name!r}, which is no dimension of any operand")
    return word


def _names(node: ast.expr) -> Iterator[str]:
    match node:
        case ast.Name(id=name):
            yield name
        case ast.Constant(value=value) if type(value) is int:
            pass
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            yield from _names(left)
            yield from _names(right)
        case ast.Call(func=ast.Name(id=name), args=[_, _, *_] as args, keywords=[]) if name in _FUNCTIONS:
            for arg in args:
                yield from _names(arg)
        case _:
            raise SyntaxError


def _value(node: Any, sizes: Mapping[Any, int]) -> int:
    if isinstance(node, ast.Name):
        return sizes[node.id]
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value(node.left, sizes), _value(node.right, sizes))
    if isinstance(node, ast.Call):
        return _FUNCTIONS[ast.unparse(node.func)](_value(arg, sizes) for arg in node.args)
    return node.value
