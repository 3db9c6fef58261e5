"""The kernel that stands for a function which did not lower, and the cases in which Numba would not be faithful."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from gufunc.backend.listing import is_half
from gufunc.backend.rows import RowFunction, Typing
from gufunc.ir import ops
from gufunc.ir.nodes import Buffer, Call, Effect, Kernel, Space, size
from gufunc.options import Options

GIVE_TYPES = "give a signature, out= or dtype=."


def kernel(row: RowFunction, typing: Typing) -> Kernel:
    parameters, nin = row.interface.inputs + row.interface.outputs, len(row.interface.inputs)
    names = (*row.captured.parameters[:nin], *(f"output {k}" for k in range(len(row.interface.outputs))))
    names = names if len(names) == len(parameters) else tuple(f"operand {k}" for k in range(len(parameters)))
    shapes = [tuple(size(n) if isinstance(n, str) else ops.expr(n) for n in each.dimensions) for each in parameters]
    buffers = tuple(Buffer(*each, Space.OPERAND) for each in zip(names, typing.dtypes, shapes))
    written = tuple(name for k, name in enumerate(names) if k >= nin or k in typing.written_inputs)
    return Kernel(row.captured.name, buffers, (Effect(Call(names, tuple(map(len, shapes)), written)),))


def require_fit(row: RowFunction) -> None:
    interface = row.interface
    if not row.returns and any(each.dtype is None for each in interface.outputs):
        raise row.refusal("it cannot infer the types of the outputs.", GIVE_TYPES.capitalize())
    if interface.weak_scalars:
        raise row.refusal("it has no weak scalars.", "Drop weak_scalars=True.")
    for each in interface.inputs + interface.outputs:
        if each.dtype is not None and is_half(each.dtype):
            raise row.refusal(f"it has no {each.dtype}.", "Convert the arrays to float32.")


def require_fit_for_cuda(row: RowFunction, options: Options) -> None:
    if options.strict:
        obstacle = "it cannot keep to strict=True"
    elif options.boundscheck:
        obstacle = "it cannot keep to boundscheck=True"
    elif any(
        each.opname == "RAISE_VARARGS" for code in _code(row.captured.function, set()) for each in dis.Bytecode(code)
    ):
        obstacle = "it would pass over the kernel's raise or assert in silence"
    else:
        return
    raise row.refusal(f"on CUDA {obstacle}.", "Rewrite that line, or run on the host: target='cpu'.")


def _code(value: Any, seen: set[int]) -> Iterator[CodeType]:
    """The code of a function and of the user's functions that it can reach."""
    if id(value) in seen:
        return
    seen.add(id(value))
    value, parts = getattr(value, "py_func", value) if callable(value) else value, []
    if isinstance(value, CodeType):
        yield value
        parts = list(value.co_consts)
    elif isinstance(value, FunctionType) and not value.__module__.startswith("numpy"):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [value.__code__, *cells, *(value.__globals__.get(name) for name in _names(value.__code__))]
    elif isinstance(value, ModuleType) and value.__spec__ is None:
        parts = list(vars(value).values())
    for part in value if isinstance(value, tuple) else parts:
        yield from _code(part, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
