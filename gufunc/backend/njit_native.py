"""Writes the source by which `numba.njit` code runs a small call by itself: it broadcasts, and loops over the rows.

The source returns a tuple of the outputs that it made. If the call is large or unusual, it returns and changes nothing.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np

from gufunc.backend.listing import ERRORS, storage
from gufunc.backend.names import type_name
from gufunc.backend.njit_calls import Lines, Source, indented
from gufunc.backend.njit_operands import Operand, apart, loop_depth
from gufunc.backend.njit_rows import RowCode, address, pointer
from gufunc.errors import CompileError
from gufunc.ir.nodes import Space, size
from gufunc.schedule.one_row import ROOMS, WORK, Passing, stride

# Iterations that take a serial loop about as long as a call through Python, with its vectors, takes in all.
MOST_WORK = 2**14
_LARGEST_SIZE, _LARGEST_LITERAL = 2**30, 2**16  # for formulas that are computed in 64 bits


def native_call(layout: Any, routine: Any, operands: Sequence[Operand]) -> Source | None:
    """None if such calls always go through Python."""
    depth = loop_depth(operands)
    known = {dimension for each in operands if each.kind is not None for dimension in each.core}
    unknown = {dimension for each in operands for dimension in each.core if _is_name(dimension)} - known
    formulas = (each for each in layout.dimensions if isinstance(each, str) and not _is_name(each))
    if unknown or not all(each.suits(depth) for each in operands) or not all(map(_is_harmless, formulas)):
        return None
    if any(each.is_number and core for each, core in zip(operands, layout.operands)):  # it lacks optional dimensions
        return None
    passing = [Passing(each.is_number, each.layout == "C") for each in operands]
    code = routine.row_code([each for each in layout.dimensions if isinstance(each, str)], passing)
    if code is None:
        return None
    try:
        compiled = code.compiled()
    except CompileError:  # Numba may refuse rows that are not known to be contiguous
        return None
    writer = _Writer(layout, operands, code, compiled)
    return Source(writer.lines(), writer.names)


def _is_name(dimension: Any) -> bool:
    return isinstance(dimension, str) and dimension.isidentifier()


def _is_harmless(formula: str) -> bool:
    """Whether it can neither divide by zero nor overflow."""
    for node in ast.walk(ast.parse(formula.removesuffix("?"))):
        match node:
            case ast.BinOp(op=ast.FloorDiv() | ast.Mod(), right=right) if not getattr(right, "value", 0):
                return False
            case ast.Constant(value=int(number)) if number > _LARGEST_LITERAL:
                return False
    return True


class _Raiser:
    def __init__(self, error: Callable[[np.ndarray], BaseException]) -> None:
        self.error = error

    def __call__(self, record: np.ndarray) -> None:
        raise self.error(record)


class _Writer:
    def __init__(self, layout: Any, operands: Sequence[Operand], code: RowCode, compiled: dict[str, Any]) -> None:
        self.layout, self.operands, self.code, self.compiled = layout, operands, code, compiled
        self.lengths = [f"length{axis}" for axis in range(loop_depth(operands))]
        self.sizes = {dimension: f"size{k}" for k, dimension in enumerate(layout.dimensions)}
        self.arguments = {size(name).name: text for name, text in self.sizes.items() if isinstance(name, str)}
        self.buffers = code.one_row.program.buffers
        self.workspaces = [buffer for buffer in self.buffers if buffer.space is Space.WORKSPACE]
        measure, row = (compiled[function.name] for function in code.listing.functions)
        self.names: dict[str, Any] = {"np": np, "address": address, "pointer": pointer, "measure": measure, "row": row}

    def lines(self) -> Lines:
        of_each = (test for operand in self.operands for test in operand.tests())
        tests = [*self._shape_tests(), *of_each, *apart(self.operands)]
        run = [*self._operands(), *self._workspaces(), *self._rows(), f"return {self._results()}"]
        measured = [*self._measure(), *indented(f"if {self._is_small()}:", run)]
        return [*self._shapes(), *indented(f"if {' and '.join(tests) or True}:", measured)]

    def _axes(self, operand: Operand) -> list[str]:
        """The variable that holds the length of each axis, as the whole call has it."""
        loop = self.lengths if operand.kind is None else self.lengths[len(self.lengths) - operand.loop_rank :]
        return [*loop, *(self.sizes[dimension] for dimension in operand.core)]

    def _given_lengths(self) -> Iterator[tuple[str, str, bool]]:
        """For each axis of each array: the call's length, its own, and whether it may be broadcast."""
        for operand in self.operands:
            for axis, variable in enumerate(self._axes(operand) if operand.is_array else ()):
                yield variable, f"{operand.name}.shape[{axis}]", axis < operand.loop_rank and not operand.written

    def _shapes(self) -> Lines:
        """Gives each length a value that is right if the call is."""
        lines = [f"{variable} = 1" for variable in (*self.lengths, *self.sizes.values())]
        for variable, given, broadcast in self._given_lengths():
            value = f"{variable} if {given} == 1 else {given}" if broadcast else given
            lines.append(f"{variable} = {value}")
        present = {dimension for operand in self.operands for dimension in operand.core}
        computed = [each for each in self.sizes if each in present and not _is_name(each)]
        return lines + [f"{self.sizes[each]} = {self._formula(each)}" for each in computed]

    def _formula(self, dimension: str | int) -> str:
        tree = ast.parse(str(dimension).removesuffix("?"))
        functions = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node not in functions:
                node.id = self.sizes[node.id]
        return ast.unparse(tree)

    def _shape_tests(self) -> Iterator[str]:
        for variable, given, broadcast in self._given_lengths():
            yield f"({given} == {variable} or {given} == 1)" if broadcast else f"{given} == {variable}"
        yield from (f"0 <= {variable} <= {_LARGEST_SIZE}" for variable in self.sizes.values())

    def _cells(self, variable: str, dtype: np.dtype, count: int) -> Lines:
        """Zeros on the stack."""
        maker = f"private_{type_name(storage(dtype))}"
        self.names[maker] = self.compiled[maker]
        return [f"{variable} = {maker}({count})", *(f"{variable}[{k}] = 0" for k in range(count))]

    def _type(self, dtype: np.dtype) -> str:
        self.names[type_name(dtype)] = numba.from_dtype(dtype)
        return type_name(dtype)

    def _measure(self) -> Lines:
        self.arguments |= {WORK.name: "work", ROOMS: "rooms"}
        cells = *self._cells("work", WORK.dtype, 1), *self._cells("rooms", np.dtype(np.int64), len(self.workspaces))
        return [*cells, f"measure{self.code.call(0, self.arguments)}"]

    def _is_small(self) -> str:
        """Rows of unknown cost may each be worth a thread."""
        copied = "".join(f" + {each.name}.size" for each in self.operands if each.is_cast)
        small = f"{' * '.join(['work[0]', *self.lengths])}{copied} <= {MOST_WORK}"
        lone = () if self.code.one_row.predictable else (f"{length} <= 1" for length in self.lengths)
        return " and ".join([small, *lone])

    def _operands(self) -> Iterator[str]:
        """Makes the outputs and the casts, and notes how the row finds each operand."""
        for k, (operand, buffer) in enumerate(zip(self.operands, self.buffers)):
            array, axes, kind = f"array{k}", self._axes(operand), self._type(operand.dtype)
            if operand.is_number:
                self.arguments[buffer.name] = f"{kind}({operand.name})"
                continue
            if operand.kind is None and axes:
                yield f"{array} = np.zeros(({', '.join(axes)},), {kind})"
            elif operand.kind is None:
                yield from self._cells(array, operand.dtype, 1)
            elif operand.is_cast:
                yield f"{array} = {operand.name}.astype({kind})"
            else:
                array = operand.name
            loop = axes[: len(axes) - len(operand.core)]
            steps = (f"{name}_index * {array}.strides[{a}] * ({array}.shape[{a}] != 1)" for a, name in enumerate(loop))
            is_cell = operand.kind is None and not axes
            self.arguments[buffer.name] = array if is_cell else f"pointer({array}, {' + '.join(steps) or 0})"
            strides = (f"{array}.strides[{a}] // {operand.dtype.itemsize}" for a in itertools.count(len(loop)))
            for axis, dimension in enumerate(self.layout.operands[k]):
                self.arguments[stride(buffer.name, axis).name] = next(strides) if dimension in operand.core else "0"

    def _workspaces(self) -> Iterator[str]:
        for k, buffer in enumerate(self.workspaces):
            self.arguments[buffer.name] = f"pointer(workspace{k}, 0)"
            yield f"workspace{k} = np.empty(rooms[{k}], {self._type(storage(buffer.dtype))})"

    def _rows(self) -> Lines:
        """The rows after one that fails still run, as they do from Python, and report to a record that nobody reads."""
        words = self.code.listing.error_words
        self.arguments[ERRORS.name] = "spare if errors[0] else errors"
        lines = [f"row{self.code.call(1, self.arguments)}"]
        for length in reversed(self.lengths):
            lines = indented(f"for {length}_index in range({length}):", lines)
        lines += [f"address({name})" for name in self._pointed_into()]
        if not words:
            return lines
        self.names |= {"carray": numba.carray, "objmode": numba.objmode, "raiser": _Raiser(self.code.error)}
        records = *self._cells("errors", ERRORS.dtype, words), *self._cells("spare", ERRORS.dtype, words)
        report = [f"record = carray(errors, {words}).copy()", *indented("with objmode():", ["raiser(record)"])]
        return [*records, *lines, *indented("if errors[0]:", report)]

    def _pointed_into(self) -> Lines:
        """Numba frees an array after the last use of its name, and a pointer into it is no such use."""
        casts = [f"array{k}" for k, each in enumerate(self.operands) if each.is_cast]
        return [*casts, *(f"workspace{k}" for k in range(len(self.workspaces)))]

    def _results(self) -> str:
        fresh = [(f"array{k}", each) for k, each in enumerate(self.operands) if each.kind is None]
        results = (name if self._axes(each) else f"{self._type(each.dtype)}({name}[0])" for name, each in fresh)
        return f"({''.join(f'{result}, ' for result in results)})"
