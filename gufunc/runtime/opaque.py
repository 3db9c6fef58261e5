"""The kernel that stands for a function which did not lower, and the cases in which Numba would not be faithful."""

from __future__ import annotations

import dis
from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from gufunc.backend import build
from gufunc.backend.listing import is_half
from gufunc.backend.rows import THAWED, RowFunction, Typing
from gufunc.errors import CompileError
from gufunc.ir import ops
from gufunc.ir.nodes import Buffer, Call, Effect, Kernel, Space, size
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.options import Options

GIVE_TYPES = "give a signature, out= or dtype=."


@compiler_pass(Dialect.LOWERED)
def kernel(row: RowFunction, typing: Typing) -> Kernel:
    parameters, nin = row.interface.inputs + row.interface.outputs, len(row.interface.inputs)
    names = (*row.captured.parameters[:nin], *(f"output {k}" for k in range(len(row.interface.outputs))))
    names = names if len(names) == len(parameters) else tuple(f"operand {k}" for k in range(len(parameters)))
    shapes = [tuple(size(n) if isinstance(n, str) else ops.expr(n) for n in each.dimensions) for each in parameters]
    buffers = tuple(Buffer(*each, Space.OPERAND) for each in zip(names, typing.dtypes, shapes))
    written = tuple(name for k, name in enumerate(names) if k >= nin or k in typing.written_inputs)
    return Kernel(row.captured.name, buffers, (Effect(Call(names, tuple(map(len, shapes)), written)),))


def require_fit(row: RowFunction, options: Options) -> None:
    interface = row.interface
    if interface.weak_scalars:
        raise row.refusal("it has no weak scalars.", "Drop weak_scalars=True.")
    for each in interface.inputs + interface.outputs:
        if each.dtype is not None and is_half(each.dtype):
            raise row.refusal(f"it has no {each.dtype}.", "Convert the arrays to float32.")
    if not row.returns and any(each.dtype is None for each in interface.outputs):
        refusal = row.refusal("it cannot infer the types of the outputs.", GIVE_TYPES.capitalize())
        raise _refusal_for_any_types(row, options) or refusal


def _refusal_for_any_types(row: RowFunction, options: Options) -> CompileError | None:
    """Why Numba would fail even with a signature, as it does for a function that it lacks too."""
    refusals = []
    for guess in map(np.dtype, ("float64", "int64")):
        outputs = tuple(replace(each, dtype=guess) if each.dtype is None else each for each in row.interface.outputs)
        try:
            build.typing_of(replace(row, interface=replace(row.interface, outputs=outputs)), options)
            return None
        except CompileError as refusal:
            refusals.append(refusal)
    first, second = map(str, refusals)
    return refusals[0] if first == second and "setitem" not in first else None  # a store may need yet another type


def require_fit_for_cuda(row: RowFunction, options: Options) -> None:
    reached = list(_reached(row.captured.function, set()))
    instructions = (each for code in reached if isinstance(code, CodeType) for each in dis.get_instructions(code))
    if options.strict:
        obstacle = "it cannot keep to strict=True"
    elif options.boundscheck:
        obstacle = "it cannot keep to boundscheck=True"
    elif any(each.opname == "RAISE_VARARGS" for each in instructions):
        obstacle = "it would pass over the kernel's raise or assert in silence"
    elif typed := next((each for each in reached if type(each).__name__ == "CPUDispatcher"), None):
        obstacle = f"it would ignore the types that the helper {typed.__name__} declares"
    else:
        return
    raise row.refusal(f"on CUDA {obstacle}.", "Rewrite that line, or run on the host: target='cpu'.")


def _reached(value: Any, seen: set[int]) -> Iterator[Any]:
    """What a captured function refers to, with its code and that of its helpers."""
    if id(value) in seen:
        return
    seen.add(id(value))
    yield value
    parts: Iterable[Any] = ()
    if isinstance(value, tuple | CodeType):
        parts = value if isinstance(value, tuple) else value.co_consts
    elif isinstance(value, FunctionType) and value.__module__ == THAWED:
        parts = [value.__code__, *(cell.cell_contents for cell in value.__closure__ or ()), *value.__globals__.values()]
    elif isinstance(value, ModuleType) and value.__spec__ is None:
        parts = vars(value).values()
    elif callable(value) and hasattr(value, "py_func"):
        parts = [value.py_func.__code__]
    for part in parts:
        yield from _reached(part, seen)
