"""Lowers a captured function to a kernel, for one overload."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from gufunc.errors import CompileError, quoting
from gufunc.frontend import arrays, infer, inline, operands, promotion
from gufunc.frontend.capacity import Capacities
from gufunc.frontend.capture import Captured
from gufunc.frontend.emitter import KERNEL, Emitter, finished
from gufunc.frontend.frozen import Function
from gufunc.frontend.interface import Interface
from gufunc.frontend.library.random.legacy import row_generator
from gufunc.frontend.liveness import own_nodes
from gufunc.frontend.promotion import Nominal
from gufunc.frontend.rooms import scratch_shapes
from gufunc.frontend.values import Array, Element, Scalar, Unusable, describe
from gufunc.ir import walk
from gufunc.ir.nodes import INDEX, Block, Body, Buffer, Kernel, Space
from gufunc.ir.passes import Dialect, compiler_pass

_VIEWS = frozenset({"reshape", "ravel", "transpose", "view", "squeeze", "swapaxes"})
_STRAY = "Store it in the output, as in `out[0] = value`, or drop the output parameters and return every result."


class Subject(NamedTuple):
    function: Function
    names: tuple[str, ...]  # of the parameters
    interface: Interface
    returns: bool


class Attempt(NamedTuple):
    code: Emitter
    results: list[Scalar | Array]  # what a kernel that returns its results returned


@compiler_pass(Dialect.LOWERED)
def lower(captured: Captured, interface: Interface) -> Kernel:
    returns = bool(interface.outputs) and captured.required == len(interface.inputs)
    subject = Subject(captured.root, captured.parameters, interface, returns)
    _check_parameters(captured, subject)
    if not returns:
        _check_outputs(captured.root, subject)
    elements = [Element.of(dtype) for dtype in _output_dtypes(subject)]
    stored: set[Hashable] = set()
    while True:
        count = len(stored)
        code = _attempt(subject, elements, stored).code
        code.ledger.settle()
        if len(stored) == count:
            buffers = _buffers(code, finished([Block(KERNEL, code.body)]))  # may add tests of sizes to the code
            return Kernel(captured.name, buffers, finished([Block(KERNEL, code.body)]))


def _check_parameters(captured: Captured, subject: Subject) -> None:
    inputs, outputs = len(subject.interface.inputs), len(subject.interface.outputs)
    if not subject.returns and not captured.required <= inputs + outputs <= len(captured.parameters):
        if not captured.parameters and captured.root.code.co_flags & inspect.CO_VARARGS:
            return
        reason = f"`{captured.name}` takes {captured.required} arguments; its layout has {inputs} in and {outputs} out"
        fix = "Give it a parameter for each input and output, or for each input alone if it returns its results."
        raise CompileError(quoting(reason, captured.root.line, fix))


def _check_outputs(function: Function, subject: Subject) -> None:
    """Refuses the two slips that write nothing. This goes by syntax, so it also protects kernels that do not lower."""
    if function.wrapped and function.code.co_argcount == 0:
        return _check_outputs(function.wrapped, subject)
    if function.source is None:
        return
    outputs = subject.names[len(subject.interface.inputs) :][: len(subject.interface.outputs)]
    for node in own_nodes(ast.iter_child_nodes(function.source.tree)):
        match node:
            case ast.Return(ast.expr() as value) if not isinstance(value, ast.Call) and ast.unparse(value) != "None":
                reason = "the kernel returns a value, which would be lost"
                raise CompileError(quoting(reason, function.source.line(node), _STRAY))
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    if name := _rebound(target, value, outputs):
                        reason = f"`{name} = ...` rebinds the name and writes nothing to the output"
                        fix = f"Write `{name}[0] = ...` for a `()` output, or `{name}[:] = ...` for an array."
                        raise CompileError(quoting(reason, function.source.line(node), fix))


def _rebound(target: ast.expr, value: ast.expr, outputs: Sequence[str]) -> str | None:
    """An output's name that is bound to anything but a view of itself."""
    if isinstance(target, ast.Tuple | ast.List):
        return next(filter(None, (_rebound(each, value, outputs) for each in target.elts)), None)
    while True:
        match value:
            case ast.Subscript(inner) | ast.Attribute(inner, "T"):
                value = inner
            case ast.Call(ast.Attribute(inner, method)) if method in _VIEWS:
                value = inner
            case _:
                break
    name = getattr(target, "id", None)
    return name if name in outputs and name != getattr(value, "id", None) else None


def _output_dtypes(subject: Subject) -> tuple[np.dtype, ...]:
    """Lowers the kernel with guesses for the missing types, until what it stores agrees with them."""
    inputs, outputs = subject.interface.inputs, subject.interface.outputs
    elements = [Element(INDEX, infer.NOTHING) if each.dtype is None else Element.of(each.dtype) for each in outputs]
    if all(each.dtype is not None for each in outputs):
        return tuple(each.dtype for each in elements)
    while True:
        code, results = _attempt(subject, elements, set(), inferring=True)
        if subject.returns:
            found = [infer.returned_dtype(each, inputs) for each in results]
            return tuple(dtype if each.dtype is None else each.dtype for each, dtype in zip(outputs, found))
        guessed = iter(code.results.values())
        nominals = [
            promotion.common([element.nominal, *next(guessed)]) if each.dtype is None else Nominal(each.dtype)
            for each, element in zip(outputs, elements)
        ]
        before, elements = elements, [Element(infer.output_dtype(each, inputs), each) for each in nominals]
        if elements == before or not walk.read(finished(code.body)).intersection(code.results):
            return tuple(each.dtype for each in elements)


def _helper_dtypes(function: Function, interface: Interface) -> tuple[np.dtype, ...]:
    names = function.code.co_varnames[: function.code.co_argcount]
    return _output_dtypes(
        Subject(function, names, interface, len(names) - len(function.defaults) == len(interface.inputs))
    )


def _attempt(subject: Subject, elements: list[Element], stored: set[Hashable], inferring: bool = False) -> Attempt:
    function, names, interface, returns = subject
    code = Emitter(interface, stored)
    code.call, code.output_dtypes = functools.partial(inline.call, code), _helper_dtypes
    code.line = function.line
    hints = iter(names[: len(interface.inputs)] if returns else names)
    arguments = []
    for parameter in interface.inputs:
        array = operands.declare(code, code.name(next(hints, "input")), parameter, Element.of(parameter.dtype))
        arguments.append(operands.argument(code, parameter, array))
    outputs = []
    for parameter, element in zip(interface.outputs, elements):
        outputs.append(operands.declare(code, name := code.name(next(hints, "out")), parameter, element))
        if inferring and parameter.dtype is None:
            code.results[name] = []
    if interface.seeded:
        code.generator = row_generator(code)
    if returns:
        return Attempt(code, arrays.store_results(code, outputs, code.call(function, *arguments)))
    returned = code.call(function, *arguments, *outputs)
    if returned is not None and not (isinstance(returned, Unusable) and returned.raised):
        raise code.wrong(f"the kernel returns {describe(returned)}, which would be lost", _STRAY)
    return Attempt(code, [])


def _buffers(code: Emitter, body: Body) -> tuple[Buffer, ...]:
    written = walk.written(body)
    used = written | walk.read(body)
    inputs = code.buffers[: len(code.interface.inputs)]
    capacities = Capacities(code, body, {storage.name for storage, _ in inputs if not storage.shape} - written)
    shapes = scratch_shapes(code, capacities, used)
    buffers = []
    for storage, _ in code.buffers:
        if storage.space is Space.OPERAND or storage.name in used:
            shape = shapes.get(storage.name, storage.shape)
            data = b"" if storage.data is None else storage.data.tobytes()
            buffers.append(Buffer(storage.name, storage.element.dtype, shape, storage.space, data))
    return tuple(buffers)
