"""The functions that printed code calls, as Numba intrinsics."""

from __future__ import annotations

import cmath
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.extending import intrinsic

from gufunc.backend import casts, effects, hardware, squares
from gufunc.backend.listing import Argument, Listing, is_half, storage
from gufunc.backend.names import NUMBERS, ZEROS, type_name
from gufunc.backend.operations import OPERATIONS, result_type
from gufunc.backend.values import Flavour, Register
from gufunc.ir import ops
from gufunc.ir.nodes import Print

DTYPES = {from_dtype(dtype): dtype for dtype in NUMBERS}
UINT16, FLOAT32 = np.dtype(np.uint16), np.dtype(np.float32)
ARITIES = {
    **dict.fromkeys([*ops.MATH, *ops.PREDICATES, "neg", "conj", "invert", "abs", "real", "imag"], 1),
    **dict.fromkeys(["atan2", "hypot", "fmod", "copysign", "nextafter"], 2),
    **dict.fromkeys(["fma", "blend", *ops.BY_RECIPROCAL], 3),
}
COPIES = {"copy": (True, True), "copy_in": (False, True), "copy_out": (True, False), "copy_private": (False, False)}


def argument_type(argument: Argument) -> types.Type:
    if argument.pointer:
        return types.CPointer(from_dtype(storage(argument.dtype)))
    return types.uint16 if is_half(argument.dtype) else from_dtype(argument.dtype)


def namespace(listing: Listing, flavour: Flavour) -> dict[str, Any]:
    """The globals of a listing's source."""
    names = dict(_common(flavour))
    for name, dtype, data in listing.constants:
        names[name] = _table(name, storage(dtype), data, flavour)
    if flavour.cuda and listing.prints:
        names["show"] = _show_on_cuda(listing, flavour)
    return names


@functools.cache
def _common(flavour: Flavour) -> dict[str, Any]:
    names: dict[str, Any] = {"nan": math.nan, "inf": math.inf, "cmath": cmath}

    def pure(name: str, arity: int, emit: Callable[..., Register], result: np.dtype | None = None) -> None:
        names[name] = _pure(name, arity, emit, result, flavour)

    for name, emit in OPERATIONS.items():
        pure(name, ARITIES.get(name, 2), emit)
    for name in ops.SHUFFLES:
        pure(name, 3, functools.partial(hardware.shuffle, name))
    for dtype in NUMBERS:
        pure(type_name(dtype), 1, functools.partial(casts.cast, dtype=dtype), dtype)
        pure(f"as_{type_name(dtype)}", 1, functools.partial(casts.bitcast, dtype=dtype), dtype)
        for space in ("private", "shared"):
            names[f"{space}_{type_name(dtype)}"] = _array(space, dtype, flavour)
    pure("to_float16", 1, casts.to_float16, UINT16)
    pure("to_bfloat16", 1, casts.to_bfloat16, UINT16)
    pure("from_float16", 1, casts.from_float16, FLOAT32)
    pure("from_bfloat16", 1, casts.from_bfloat16, FLOAT32)
    names.update({name: _copy(name, wide, flavour) for name, wide in COPIES.items()})
    names.update({f"atomic_{operation}": _atomic(operation) for operation in ops.ATOMIC})
    synchronise = hardware.barrier if flavour.cuda else lambda *_: None
    names["sync_block"], names["sync_warp"] = (
        _action("sync_block", 0, synchronise),
        _action("sync_warp", 1, synchronise),
    )
    names.update({name: _zero(name, *kind, flavour) for name, kind in ZEROS.items()})
    names["address"] = _address(flavour)
    names["unroll"] = _action("unroll", 0, hardware.mark_unrolled)
    names["in_vectors"] = _action("in_vectors", 0, hardware.mark_vector)
    names["copy_transposed"] = _copy_transposed()
    names["next_task"] = _action("next_task", 0, hardware.keep_scalar if flavour.fastmath else lambda _: None)
    names["fail"], names["show"] = _fail(flavour), _show_on_cpu(flavour)
    return names


def _define(name: str, arity: int, define: Callable[..., Any], prefer_literal: bool = False) -> Any:
    """An intrinsic of `arity` arguments. `define(*types)` gives the result's type and `emit(builder, *values)`."""

    def typer(typing: Any, *arguments: types.Type) -> Any:
        result, emit = define(*arguments)
        return result(*arguments), lambda context, builder, signature, values: emit(builder, *values)

    parameters = [inspect.Parameter(f"a{k}", inspect.Parameter.POSITIONAL_OR_KEYWORD) for k in range(arity + 1)]
    typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    typer.__name__ = typer.__qualname__ = name
    return intrinsic(prefer_literal=prefer_literal)(typer)


def _values(builder: Any, flavour: Flavour, values: Any, kinds: Any) -> list[Register]:
    return [Register(builder, flavour, value, DTYPES[types.unliteral(kind)]) for value, kind in zip(values, kinds)]


def _pure(name: str, arity: int, emit: Callable[..., Register], result: np.dtype | None, flavour: Flavour) -> Any:
    def define(*kinds: types.Type) -> Any:
        dtype = result_type(name, [DTYPES[types.unliteral(kind)] for kind in kinds]) if result is None else result
        return from_dtype(dtype), lambda builder, *values: emit(*_values(builder, flavour, values, kinds)).llvm

    return _define(name, arity, define)


def _action(name: str, arity: int, emit: Callable[..., None]) -> Any:
    return _define(name, arity, lambda *kinds: (types.void, emit))


def _array(space: str, dtype: np.dtype, flavour: Flavour) -> Any:
    def define(length: types.IntegerLiteral) -> Any:
        def emit(builder: Any, _: Any) -> Any:
            if space == "shared" and flavour.cuda:
                return hardware.shared(builder, dtype, length.literal_value)
            return hardware.private(builder, dtype, length.literal_value, flavour.cuda)

        return types.CPointer(from_dtype(dtype)), emit

    return _define(f"{space}_{type_name(dtype)}", 1, define, prefer_literal=True)


def _zero(name: str, dtype: np.dtype, negative: bool, flavour: Flavour) -> Any:
    emit = functools.partial(hardware.zero, dtype=dtype, negative=negative, cuda=flavour.cuda)
    return _define(name, 0, lambda: (from_dtype(dtype), emit))


def _address(flavour: Flavour) -> Any:
    def define(kind: types.Type) -> Any:
        dtype = storage(DTYPES[kind])

        def emit(builder: Any, value: Any) -> Any:
            cell = hardware.private(builder, dtype, 1, flavour.cuda)
            builder.store(casts.cast(Register(builder, flavour, value, DTYPES[kind]), dtype).llvm, cell)
            return cell

        return types.CPointer(from_dtype(dtype)), emit

    return _define("address", 1, define)


def _table(name: str, dtype: np.dtype, data: bytes, flavour: Flavour) -> Any:
    pointer = types.CPointer(from_dtype(dtype))
    return _define(name, 0, lambda: (pointer, lambda builder: hardware.table(builder, dtype, data, flavour.cuda)))


def _copy(name: str, wide: tuple[bool, bool], flavour: Flavour) -> Any:
    def define(*kinds: types.Type) -> Any:
        dtype, width = DTYPES[kinds[0].dtype], kinds[4].literal_value

        def emit(builder: Any, target: Any, to: Any, source: Any, at: Any, _: Any) -> None:
            hardware.copy(
                builder, builder.gep(target, [to]), builder.gep(source, [at]), dtype, width, wide, flavour.cuda
            )

        return types.void, emit

    return _define(name, 5, define, prefer_literal=True)


def _copy_transposed() -> Any:
    def define(*kinds: types.Type) -> Any:
        dtype, width = DTYPES[kinds[0].dtype], kinds[6].literal_value

        def emit(
            builder: Any, target: Any, to: Any, to_pitch: Any, source: Any, at: Any, at_pitch: Any, _: Any
        ) -> None:
            into, out_of = builder.gep(target, [to]), builder.gep(source, [at])
            squares.transpose(builder, into, to_pitch, out_of, at_pitch, dtype, width)

        return types.void, emit

    return _define("copy_transposed", 7, define, prefer_literal=True)


def _atomic(operation: str) -> Any:
    def define(*kinds: types.Type) -> Any:
        def emit(builder: Any, target: Any, offset: Any, value: Any) -> None:
            hardware.atomic(builder, operation, builder.gep(target, [offset]), value, DTYPES[kinds[0].dtype])

        return types.void, emit

    return _define(f"atomic_{operation}", 3, define)


def _reporter(flavour: Flavour, emit: Callable[..., None]) -> Any:
    """An intrinsic of any number of arguments, for `emit(builder, types, *arguments)`. Numbers arrive as values."""

    @intrinsic(prefer_literal=True)
    def report(typing: Any, *kinds: types.Type) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
            arguments = [builder.extract_value(packed[0], k) for k in range(len(kinds))]
            first = int(isinstance(kinds[0], types.CPointer))
            emit(builder, kinds, *arguments[:first], *_values(builder, flavour, arguments[first:], kinds[first:]))

        return types.void(types.StarArgTuple.from_types(kinds)), generate

    return report


def _fail(flavour: Flavour) -> Any:
    return _reporter(flavour, lambda _, kinds, errors, row, site, *rest: effects.fail(errors, row, site, list(rest)))


def _show_on_cpu(flavour: Flavour) -> Any:
    return _reporter(flavour, lambda _, kinds, printer, site, *rest: effects.show_on_cpu(printer, site, list(rest)))


def _show_on_cuda(listing: Listing, flavour: Flavour) -> Any:
    def emit(builder: Any, kinds: tuple[types.Type, ...], _: Register, *values: Register) -> None:
        action = listing.prints[kinds[0].literal_value].action
        assert isinstance(action, Print)
        effects.show_on_cuda(builder, action, list(values))

    return _reporter(flavour, emit)
