"""Calls of helpers that declare types: jitted functions with signatures, and other ufuncs."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

import numpy as np

from gufunc.frontend import arrays, elementwise, promotion, scalars, views
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.frozen import Function, Typed, Ufunc
from gufunc.frontend.interface import Interface, Parameter
from gufunc.frontend.operands import formula
from gufunc.frontend.scalars import ONE, ZERO
from gufunc.frontend.temporaries import COSTLY
from gufunc.frontend.values import Array, Axis, Element, Index, Scalar, Value, describe
from gufunc.ir.nodes import Expr

Declared = tuple[np.dtype | None, int]
Core = tuple[str, ...]


def match_signature(code: Emitter, callee: Typed, values: tuple[Value, ...]) -> tuple[Declared, tuple[Value, ...]]:
    """The declared result, and the arguments as converted by the overload that Numba would pick."""
    rated = []
    for overload in callee.overloads:
        ratings = [_rating(value, declared) for value, declared in zip(values, overload[1:])]
        if None not in ratings:
            rated.append((sorted((each or 0 for each in ratings), reverse=True), overload))
    if not rated:
        given = ", ".join(map(describe, values))
        raise code.outside(f"no signature of `{callee.function.code.co_name}` takes {given}", "Add one that does.")
    result, *parameters = min(rated, key=lambda entry: entry[0])[1]
    return result, tuple(declared_as(code, value, declared) for value, declared in zip(values, parameters))


def _rating(value: Value, declared: Declared) -> int | None:
    """Numba's order of conversions: exact, within a kind, safe, unsafe. None if there is none."""
    dtype, ndim = declared
    if dtype is None:
        return 0
    if isinstance(value, Array):
        return 0 if (value.dtype, value.ndim) == declared else None
    if isinstance(value, tuple) and value:
        return _rating(value[0], declared)
    if not isinstance(value, Scalar) or ndim or (value.dtype.kind == "c" and dtype.kind != "c"):
        return None
    if not np.can_cast(value.dtype, dtype):
        return 3
    return 0 if value.dtype == dtype else 1 if value.dtype.kind == dtype.kind else 2


def declared_as(code: Emitter, value: Value, declared: Declared) -> Value:
    if isinstance(value, tuple):
        return tuple(declared_as(code, each, declared) for each in value)
    if isinstance(value, Scalar) and declared[0] is not None:
        return Scalar(arrays.convert(code, value, element := Element.of(declared[0])), element.nominal)
    return value


def call_ufunc(code: Emitter, ufunc: Ufunc, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    name = ufunc.function.code.co_name
    given = keywords.pop("out", ())
    if keywords:
        raise code.outside(f"`{name}` takes no keyword but `out` inside a kernel")
    values = [*arguments, *(given if isinstance(given, tuple) else [given])]
    inputs, outputs = _layout(code, ufunc)
    if len(values) not in (len(inputs), len(inputs) + len(outputs)):
        raise code.wrong(f"`{name}` takes {len(inputs)} inputs and {len(outputs)} outputs; got {len(values)} arguments")
    operands = [arrays.as_operand(code, each) for each in values[: len(inputs)]]
    overload = _overload(code, ufunc, operands)
    operands = [_as_dtype(code, each, dtype) for each, dtype in zip(operands, overload)] or operands
    results = [arrays.as_array(code, each) for each in values[len(inputs) :]]
    if ufunc.layout is not None:
        return _over_rows(code, ufunc, operands, results, overload[len(inputs) :])
    result = _over_elements(code, ufunc.function, operands, overload[-1] if overload else None)
    for target in results:
        arrays.assign(code, target, result)
    return results[0] if results else result


def _layout(code: Emitter, ufunc: Ufunc) -> tuple[list[Core], list[Core]]:
    if ufunc.layout is None:
        return [()] * (ufunc.function.code.co_argcount - len(ufunc.function.defaults)), [()]
    if "?" in ufunc.layout:
        raise code.outside("a gufunc with optional dimensions cannot be called in a kernel")
    sides = "".join(ufunc.layout.split()).partition("->")[::2]
    cores = [re.findall(r"\((.*?)\)(?:,|$)", side) for side in sides]
    inputs, outputs = ([tuple(filter(None, core.split(","))) for core in side] for side in cores)
    return inputs, outputs


def _overload(code: Emitter, ufunc: Ufunc, operands: Sequence[Scalar | Array]) -> tuple[np.dtype, ...]:
    """An exact overload, else the first to which the inputs cast safely. Empty if the ufunc infers its types."""
    types = [elementwise.array_type(each) for each in operands]
    all_weak = all(each.weak for each in types)

    def takes(overload: tuple[np.dtype, ...]) -> bool:
        return all(
            promotion.common([each, promotion.Nominal(dtype)]).dtype == dtype
            if not all_weak
            else np.can_cast(each.dtype, dtype)
            for each, dtype in zip(types, overload)
        )

    exact = [each for each in ufunc.overloads if all(a.dtype == b for a, b in zip(types, each))]
    if ufunc.overloads and not (exact := exact or list(filter(takes, ufunc.overloads))):
        given = ", ".join(map(describe, operands))
        raise code.outside(f"no signature of `{ufunc.function.code.co_name}` takes {given}", "Add one that does.")
    return exact[0] if exact else ()


def _as_dtype(code: Emitter, operand: Scalar | Array, dtype: np.dtype) -> Scalar | Array:
    if isinstance(operand, Scalar):
        return declared_as(code, operand, (dtype, 0))
    return operand if operand.dtype == dtype else arrays.copied(code, operand, Element.of(dtype))


def _over_elements(code: Emitter, function: Function, operands: list[Scalar | Array], dtype: np.dtype | None) -> Value:
    def at(*numbers: Scalar) -> Scalar:
        return declared_as(code, arrays.as_scalar(code, code.call(function, *numbers)), (dtype, 0))

    def sample(index: Index) -> Scalar:
        return at(*(arrays.load(code, x, index * x.ndim) if isinstance(x, Array) else x for x in operands))

    if all(isinstance(each, Scalar) for each in operands):
        return sample(())
    effects = code.effects
    element = arrays.probe(code, sample, 1)
    is_pure = code.effects == effects
    result = elementwise.combine(code, operands, element, lambda *x: arrays.convert(code, at(*x), element), COSTLY)
    return result if is_pure else arrays.stored(code, result)


def _over_rows(
    code: Emitter, ufunc: Ufunc, operands: list[Scalar | Array], given: list[Array], dtypes: tuple[np.dtype, ...]
) -> Value:
    inputs, outputs = _layout(code, ufunc)
    function, name = ufunc.function, ufunc.function.code.co_name
    everything = [arrays.as_array(code, each) for each in operands] + given
    lengths: dict[str, Expr] = {}
    loops = [_loop_shape(code, name, array, core, lengths) for array, core in zip(everything, inputs + outputs)]
    shape = arrays.broadcast_shape(code, loops)
    written = {base for array in given for base in arrays.roots(array)}
    for number, array in enumerate(everything[: len(inputs)]):
        if written.intersection(arrays.roots(array)):
            everything[number] = arrays.stored(code, array)
    if not given and outputs:
        dtypes = dtypes or _inferred(code, function, everything, inputs, outputs)
        for core, dtype in zip(outputs, dtypes):
            full = shape + tuple(_length(code, name, each, lengths) for each in core)
            everything.append(arrays.allocate(code, full, Element.of(dtype), name))
            arrays.assign(code, everything[-1], scalars.number(0))
    results = everything[len(inputs) :]
    for result, loop in zip(given, loops[len(inputs) :]):
        arrays.require_shape(code, result, shape + result.shape[len(loop) :], f"{name}: wrong shape of output")
    spread = [
        arrays.broadcast_to(code, array, shape + array.shape[array.ndim - len(core) :])
        for array, core in zip(everything, inputs + outputs)
    ]
    with code.nest(shape) as index:
        _one_row(code, function, [views.part(array, dict(enumerate(index))) for array in spread], len(inputs))
    values = [arrays.as_operand(code, each) for each in results]
    return values[0] if len(values) == 1 else tuple(values) or None


def _loop_shape(code: Emitter, name: str, array: Array, core: Core, lengths: dict[str, Expr]) -> Index:
    rank = array.ndim - len(core)
    if rank < 0:
        raise code.wrong(f"`{name}` needs {len(core)} core dimensions of an operand, and got {describe(array)}")
    for dimension, length in zip(core, array.shape[rank:]):
        expected = lengths.setdefault(dimension, formula(dimension, lengths) or length)
        message = f"{name}: core dimension {dimension!r} is both ", expected, " and ", length
        code.guard(code.ranges.differs(length, expected), ValueError, *message)
    return array.shape[:rank]


def _length(code: Emitter, name: str, dimension: str, lengths: dict[str, Expr]) -> Expr:
    if (length := formula(dimension, lengths)) is None:
        raise code.wrong(f"the size {dimension!r} of `{name}`'s output is not known", "Pass the output as an argument.")
    return code.ranges.maximum(length, 0)


def _inferred(
    code: Emitter, function: Function, operands: list[Array], inputs: list[Core], outputs: list[Core]
) -> tuple[np.dtype, ...]:
    given = [
        Parameter(array.dtype, core, scalar=not core and not _is_indexed(function, number))
        for number, (array, core) in enumerate(zip(operands, inputs))
    ]
    results = tuple(Parameter(None, core) for core in outputs)
    return code.output_dtypes(function, Interface(tuple(given), results, seeded=code.interface.seeded))


def _is_indexed(function: Function, number: int) -> bool:
    """Whether the function treats this `()` input as an array of one."""
    name = function.code.co_varnames[number]
    nodes = ast.walk(function.source.tree) if function.source else ()
    return any(isinstance(node, ast.Subscript) and getattr(node.value, "id", None) == name for node in nodes)


def _one_row(code: Emitter, function: Function, rows: list[Array], count: int) -> None:
    values: list[Value] = []
    for number, row in enumerate(rows):
        if row.ndim or (number < count and not _is_indexed(function, number)):
            values.append(arrays.as_operand(code, row))
        else:
            values.append(Array(row.base, row.offsets, (Axis(ONE, None, ZERO),)))
    if len(rows) > count == function.code.co_argcount - len(function.defaults):
        arrays.store_results(code, values[count:], code.call(function, *values[:count]))
    else:
        code.call(function, *values)
