"""The methods of an elementwise ufunc on plain arguments: each arranges its operands for one of the `folds`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gufunc.buffers.memory import cupy, library, to_host
from gufunc.buffers.operand import Operand, describe, is_device_array
from gufunc.calls import folds
from gufunc.calls.dispatcher import Dispatcher
from gufunc.calls.keywords import Keywords
from gufunc.calls.layout import parse_layout
from gufunc.calls.overlap import overlap
from gufunc.runtime import Routine

Types = tuple[np.dtype, ...]  # of the scalar function's parameters and result

_INDEX = np.dtype(np.int64)


class Methods:
    """`twin` brings the function's source into the kernels. `identity` is a value, "reorderable" or None."""

    def __init__(self, scalar: Dispatcher, twin: Callable[..., Any], identity: Any) -> None:
        self.scalar, self.twin, self.identity = scalar, twin, identity
        self._folds: dict[tuple[Any, ...], Dispatcher] = {}

    def reduce(
        self, array: Any, where: Any, out: Any, axis: Any, dtype: Any, keepdims: bool, initial: tuple[Any, ...]
    ) -> Any:
        """`where` is True for all elements. `initial` holds the caller's value, if there is one."""
        array = _as_array(array)
        if axis is None or (array.ndim == 0 and axis in (0, -1)):
            axis = tuple(range(array.ndim))
        axes = sorted(normalize_axis_tuple(axis, array.ndim))
        if len(axes) > 1 and self.identity is None:
            raise ValueError(
                f"{self.scalar.name}.reduce takes one axis, since the function may depend on the order; "
                "if it does not, build it with identity= a value or 'reorderable'"
            )
        types = self._fold_types(array, dtype, out)
        kept = tuple(length for k, length in enumerate(array.shape) if k not in axes)
        shape = tuple(1 if k in axes else length for k, length in enumerate(array.shape)) if keepdims else kept
        self._check_out("reduce", out, shape)
        rows = _rows(array, axes, kept)
        seed = initial[0] if initial else None if isinstance(self.identity, str) else self.identity
        operands: list[tuple[Any, np.dtype]] = [(rows, types[1])]
        if seed is not None:
            operands.append(((np.array(seed, types[0]) if initial else np.array(seed).astype(types[0])), types[0]))
        elif where is not True or rows.shape[-1] == 0:
            problem = "over no elements" if where is True else "with where="
            raise ValueError(f"{self.scalar.name}.reduce {problem} needs initial=, since the ufunc has no identity")
        if where is not True:
            mask = boolean_mask(where)
            operands.append((_rows(library(mask).broadcast_to(mask, array.shape), axes, kept), mask.dtype))
        fold = (folds.reduce_from_first, folds.reduce_from_initial, folds.reduce_where)[len(operands) - 1]
        target = None if out is None else out.squeeze(tuple(axes)) if keepdims else out
        result = self._run(fold, types, [*operands, (target, types[0])])
        return result.reshape(shape) if shape else result

    def reducer(self, array: Any, dtype: Any, has_initial: bool) -> tuple[Dispatcher, Routine, Any]:
        """What `reduce` runs on the rows of such an array, and the identity that it passes, if it passes one."""
        types = self._fold_types(array, dtype, None)
        uses_identity = not has_initial and self.identity is not None and not isinstance(self.identity, str)
        identity = np.array(self.identity).astype(types[0])[()] if uses_identity else None
        seeds = (types[0],) if has_initial or uses_identity else ()
        dispatcher = self._dispatcher(folds.reduce_from_initial if seeds else folds.reduce_from_first, types)
        operands = Operand(types[1]), *map(Operand, seeds), None
        keywords = Keywords(signature=(types[1], *seeds, types[0]), casting="unsafe")
        return dispatcher, dispatcher.routine_for(operands, keywords), identity

    def accumulate(self, array: Any, out: Any, axis: Any, dtype: Any) -> Any:
        array, axis = self._along("accumulate", array, axis)
        types = self._fold_types(array, dtype, out)
        self._check_out("accumulate", out, array.shape)
        return self._run(folds.accumulate, types, [(array, types[1]), (out, types[0])], axis)

    def reduceat(self, array: Any, indices: Any, out: Any, axis: Any, dtype: Any) -> Any:
        array, axis = self._along("reduceat", array, axis)
        starts, length = to_host(indices), array.shape[axis]
        if starts.ndim != 1 or (starts.size and starts.dtype.kind not in "iu"):
            error = ValueError if starts.ndim != 1 else TypeError
            raise error(f"{self.scalar.name}.reduceat takes a vector of integers as its indices")
        for index in starts[(starts < 0) | (starts >= length)][:1]:
            raise IndexError(f"{self.scalar.name}.reduceat: index {index} is out of bounds for length {length}")
        starts = starts.astype(_INDEX)
        stops = np.append(starts[1:], length)[: starts.size]
        types = self._fold_types(array, dtype, out)
        self._check_out("reduceat", out, (*array.shape[:axis], starts.size, *array.shape[axis + 1 :]))
        # Each segment is a row of its own, which sees the whole axis.
        whole = library(array).moveaxis(array[(slice(None),) * axis + (np.newaxis,)], axis + 1, -1)
        bounds = [(bound.reshape(-1, *[1] * (array.ndim - axis - 1)), _INDEX) for bound in (starts, stops)]
        return self._run(folds.reduceat, types, [(whole, types[1]), *bounds, (out, types[0])])

    def at(self, array: Any, indices: Any, *others: Any) -> None:
        name, xp = self.scalar.name, library(array)
        if not describe(array).writeable:
            raise ValueError(f"{name}.at changes its first argument, which must be a writable array")
        operands = (*map(describe, (array, *others)), None)
        types = self.scalar.routine_for(operands, Keywords(casting="unsafe")).dtypes
        places = _places(array.shape, indices)
        flat = xp.ascontiguousarray(array).reshape(-1)
        arguments = [(flat, array.dtype.newbyteorder("=")), (places.reshape(-1), _INDEX)]
        for other in others:
            values = other if hasattr(other, "ndim") else np.array(other, types[1])
            values = library(values).broadcast_to(values, places.shape).reshape(-1)
            shared = is_device_array(values) == is_device_array(flat) and overlap(values, flat)
            arguments.append((values.copy() if shared else values, types[1]))
        self._run(folds.binary_at if others else folds.unary_at, types, arguments)
        if not array.flags.c_contiguous:
            array[...] = flat.reshape(array.shape)

    def _along(self, method: str, array: Any, axis: Any) -> tuple[Any, int]:
        array = _as_array(array)
        if array.ndim == 0:
            raise TypeError(f"{self.scalar.name}.{method} needs an array of at least one dimension")
        axes = tuple(range(array.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
        if len(axes) != 1:
            raise ValueError(f"{self.scalar.name}.{method} takes one axis, not {axis!r}")
        return array, normalize_axis_index(axes[0], array.ndim)

    def _check_out(self, method: str, out: Any, shape: tuple[int, ...]) -> None:
        if out is not None and out.shape != shape:
            raise ValueError(
                f"{self.scalar.name}.{method}: out has shape {out.shape}, but the result has shape {shape}"
            )

    def _fold_types(self, array: Any, dtype: Any, out: Any) -> Types:
        """Those of an overload whose result can be its own first argument again."""
        total = np.dtype(dtype) if dtype is not None else array.dtype if out is None else out.dtype
        element, fixed = (array.dtype, None) if dtype is None else (total, total)
        tried = set()
        while total not in tried:
            tried.add(total)
            operands = (Operand(total), Operand(element), None)
            types = self.scalar.routine_for(operands, Keywords(dtype=fixed, casting="unsafe")).dtypes
            if types[0] == types[2]:
                return tuple(types)
            total = types[2]
        raise TypeError(
            f"{self.scalar.name} cannot fold {array.dtype}: it takes ({types[0]}, {types[1]}) to {types[2]}, "
            "and has no overload that returns the type of its first argument"
        )

    def _run(
        self, fold: Callable[..., folds.Fold], types: Types, operands: list[tuple[Any, np.dtype]], axis: Any = None
    ) -> Any:
        """`operands` has each array, and the dtype that the kernel sees it in."""
        keywords = Keywords(axis, signature=tuple(dtype for _, dtype in operands), casting="unsafe")
        return self._dispatcher(fold, types).run(tuple(array for array, _ in operands), keywords)

    def _dispatcher(self, fold: Callable[..., folds.Fold], types: Types) -> Dispatcher:
        if (fold, types) not in self._folds:
            first, result = (t.type if t.kind in "biufc" else folds.unchanged for t in (types[0], types[-1]))
            options = self.scalar.options
            lowers = all(t.kind not in "mM" for t in types) and not options.forceobj and options.target != "python"
            layout, kernel = fold(self.twin if lowers else self.scalar.captured.function, first, result)
            name = f"{self.scalar.name}.{kernel.__name__}"
            self._folds[fold, types] = Dispatcher(name, kernel, parse_layout(layout), (), options)
        return self._folds[fold, types]


def call_where(scalar: Dispatcher, values: tuple[Any, ...], where: Any, keywords: Keywords) -> Any:
    """Runs the function only on the elements that `where` selects. The others keep their values, or are zero."""
    *inputs, out = values
    mask = boolean_mask(where)
    request = scalar.call(values, keywords).request
    shape = np.broadcast_shapes(request.broadcast.loop_shape, mask.shape)
    xp = cupy() if request.location.device is not None or is_device_array(mask) else np
    if out is not None and out.shape != shape:
        raise ValueError(f"{scalar.name}: out has shape {out.shape}, but the result has shape {shape}")
    result = xp.zeros(shape, request.routine.dtypes[-1]) if out is None else out

    def selection(array: Any) -> Any:
        return library(array).broadcast_to(cupy().asarray(mask) if is_device_array(array) else to_host(mask), shape)

    chosen = [library(a).broadcast_to(a, shape)[selection(a)] if np.ndim(a) else a for a in inputs]
    picked = result[selection(result)]
    scalar.run((*chosen, picked), keywords._replace(signature=request.routine.dtypes, dtype=None))
    result[selection(result)] = picked
    return result if shape or xp is not np else result[()]


def boolean_mask(where: Any) -> Any:
    mask = _as_array(where)
    if mask.dtype != bool:
        raise TypeError(f"where= must be boolean, not {mask.dtype}")
    return mask


def _as_array(value: Any) -> Any:
    return value if is_device_array(value) else np.asarray(value)


def _rows(array: Any, axes: list[int], kept: tuple[int, ...]) -> Any:
    """`array` with `axes` moved last and joined into one."""
    moved = array.transpose([k for k in range(array.ndim) if k not in axes] + axes)
    return moved.reshape(*kept, math.prod(array.shape[k] for k in axes))


def _places(shape: tuple[int, ...], indices: Any) -> np.ndarray:
    """The position in C order of each element that `indices` selects. NumPy checks the bounds."""
    parts = indices if isinstance(indices, tuple) else (indices,)
    index = tuple(to_host(part) if is_device_array(part) else part for part in parts)
    places = np.broadcast_to(np.int64(0), shape)[index]
    for length, positions in zip(shape, np.indices(shape, sparse=True)):
        places = places * length + np.broadcast_to(positions, shape)[index]
    return np.asarray(places)
