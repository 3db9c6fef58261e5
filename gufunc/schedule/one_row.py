"""A serial program for one row of any size, which compiled code can call without a plan."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gufunc.analysis.bounds import MODEST, is_hosted
from gufunc.ir import ops, walk
from gufunc.ir.nodes import (
    INDEX,
    Body,
    Buffer,
    Call,
    Effect,
    Expr,
    For,
    If,
    Kernel,
    Launch,
    Program,
    Select,
    Sort,
    Space,
    Store,
    Var,
    While,
    size,
)
from gufunc.ir.ops import const, op
from gufunc.schedule.classes import CallClass, OperandClass, SizeClass
from gufunc.schedule.cpu import CpuChooser
from gufunc.schedule.geometry import Machine
from gufunc.schedule.prepare import Rounding, prepare
from gufunc.schedule.schedule import SERIAL
from gufunc.transform.bind import ROWS

WORK = Buffer("row.work", np.dtype(np.float64), (const(1),), Space.OPERAND)
ROOMS = "row.rooms"  # an int64 operand with the length of each workspace
_EXAMPLE = 32  # stands for a size or a number of iterations that is not known
_PASSES = 16  # over a row, for a sort and for a function that Numba compiles whole


class Passing(NamedTuple):
    """How one operand reaches the row."""

    by_value: bool
    contiguous: bool  # the row lies in C order without gaps


class OneRow(NamedTuple):
    """The first launch stores the row's iterations, roughly, in WORK, and fills ROOMS. The second is the row.

    The parameters are the sizes, the `stride`s and the operands that go by value.
    """

    program: Program
    predictable: bool  # the sizes bound what the row costs


def stride(operand: str, axis: int) -> Var:
    return Var(f"{operand}.stride.{axis}", INDEX)


def one_row(kernel: Kernel, dimensions: Sequence[str], operands: Sequence[Passing]) -> OneRow:
    sizes, line = [size(name) for name in dimensions], Var("loop.0", INDEX)
    classes = tuple(map(_operand_class, kernel.buffers, operands))
    call = CallClass(tuple(SizeClass(var, 0, MODEST, 1) for var in sizes), (line,), classes, (), general=True)
    given = {*sizes, *walk.variables(*(each for operand in classes for each in operand.core_strides))}
    example = {var.name: _EXAMPLE for var in given} | {ROWS.name: 1, line.name: 1}
    chooser = CpuChooser(prepare(kernel, call, None, Rounding.STRICT), call, example, Machine(False, processors=1))
    program, values = chooser.program(SERIAL), chooser.parameters(SERIAL)
    fixed: dict[Var, Expr] = {
        var: const(values[var.name]) for var in program.parameters if var not in given and var.name in values
    }
    buffers = [replace(b, shape=tuple(walk.substitute(n, fixed) for n in b.shape)) for b in program.buffers]
    rooms = [buffer.shape[0] for buffer in buffers if buffer.space is Space.WORKSPACE]
    largest = functools.reduce(lambda p, q: op("max", p, q), sizes, ops.expr(_EXAMPLE))
    measure = (
        Store(WORK.name, (const(0),), _iterations(chooser.kernel.body, largest)),
        *(Store(ROOMS, (const(k),), room) for k, room in enumerate(rooms)),
    )
    (row,) = program.launches
    whole = replace(
        program,
        buffers=(*buffers, WORK, Buffer(ROOMS, INDEX, (const(len(rooms)),), Space.OPERAND)),
        parameters=tuple(walk.in_order({*program.parameters, *sizes} - fixed.keys())),
        launches=tuple(Launch(walk.substitute_all(body, fixed), const(1), 1) for body in (measure, row.body)),
    )
    return OneRow(whole, predictable=not chooser.is_unbounded)


def _operand_class(buffer: Buffer, passing: Passing) -> OperandClass:
    strides: list[Expr] = [stride(buffer.name, axis) for axis in range(len(buffer.shape))]
    if passing.contiguous and strides:
        strides[-1] = const(1)
    return OperandClass((const(0),), tuple(strides), aligned=False, by_value=passing.by_value)


def _iterations(body: Body, largest: Expr) -> Expr:
    """A loop whose bounds the sizes do not tell counts as a pass over the `largest` size."""
    total: Expr = const(1, WORK.dtype)
    for statement in body:
        match statement:
            case For(start=start, stop=stop) if is_hosted(start, stop):
                trips: Expr = op("max", op("sub", stop, start), 1)
            case For() | While():
                trips = largest
            case If():
                trips = const(1)
            case Sort() | Select() | Effect(action=Call()):
                trips = op("mul", largest, _PASSES)
            case _:
                continue
        inside = _iterations(sum(walk.bodies(statement), ()), largest)
        total = op("add", total, op("mul", ops.cast(trips, WORK.dtype), inside))
    return total
