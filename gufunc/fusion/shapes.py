"""Builds the nodes of operations that move elements. NumPy checks their arguments, on an array with no memory."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gufunc.fusion import graph
from gufunc.fusion.arithmetic import Value, cast, copied, node_of, number_type, result_type
from gufunc.fusion.graph import Assembly, Node, Pick, Picks, Reshape, Shape, View


def _hollow(node: Node) -> np.ndarray:
    return np.broadcast_to(False, node.shape)


def transpose(a: Node, axes: Any = None) -> Node:
    shape = np.transpose(_hollow(a), axes).shape
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return graph.view(a, shape, tuple(Pick(order.index(axis)) for axis in range(a.ndim)))


def swapaxes(a: Node, axis1: int, axis2: int) -> Node:
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


def broadcast_to(array: Node, shape: Any) -> Node:
    return graph.spread(cast(array, array.dtype), np.broadcast_to(_hollow(array), shape).shape)


def expand_dims(a: Node, axis: Any) -> Node:
    return reshape(a, np.expand_dims(_hollow(a), axis).shape)


def reshape(a: Node, /, shape: Any) -> Node:
    a, shape = cast(a, a.dtype), _hollow(a).reshape(shape).shape
    dims = [dim for dim, length in enumerate(shape) if length != 1]
    if [shape[dim] for dim in dims] == [length for length in a.shape if length != 1]:
        remaining = iter(dims)
        return graph.view(a, shape, tuple(Pick(None if length == 1 else next(remaining)) for length in a.shape))
    if isinstance(a, View) or not a.is_contiguous:
        a = copied(a, contiguous=True)
    return Reshape(shape, a.dtype, graph.c_strides(shape), a.base if isinstance(a, Reshape) else a)


def shaped_like(a: np.ndarray, model: np.ndarray) -> np.ndarray:
    return np.reshape(a, np.shape(model))


def getitem(a: Node, index: Any) -> Node:
    return graph.view(a, *_region(a, index))


def _region(a: Node, index: Any) -> tuple[Shape, Picks]:
    entries = index if isinstance(index, tuple) else (index,)
    for entry in entries:
        basic = entry is None or entry is ... or isinstance(entry, slice) or hasattr(type(entry), "__index__")
        if not basic or isinstance(entry, bool | np.bool_):
            raise TypeError(
                "a LazyArray takes only integers, slices, None and ... as indices; "
                "use np.where in place of a mask, or call compute() first"
            )
    shape = _hollow(a)[index].shape
    rest = [slice(None)] * (a.ndim - sum(entry is not None and entry is not ... for entry in entries))
    picks: list[Pick] = []
    dim = 0
    for entry in entries if ... in entries else (*entries, ...):
        for each in rest if entry is ... else [entry]:
            if isinstance(each, slice):
                taken = range(a.shape[len(picks)])[each] or range(0)
                picks.append(Pick(dim, taken.start, taken.step) if len(taken) != 1 else Pick(None, taken.start))
            elif each is not None:
                picks.append(Pick(None, operator.index(each) % a.shape[len(picks)]))
            dim += each is None or isinstance(each, slice)
    return shape, tuple(picks)


def assigned(a: np.ndarray, index: Any, value: Any) -> np.ndarray:
    """`a[index] = value`, on a copy."""
    result = np.array(a)
    result[index] = value
    return result


def _assign(a: Node, index: Any, value: Value) -> Node:
    shape, picks = _region(a, index)
    node = cast(value, a.dtype)
    if (extra := node.ndim - len(shape)) > 0 and set(node.shape[:extra]) == {1}:
        node = reshape(node, node.shape[extra:])
    try:
        node = broadcast_to(node, shape)
    except ValueError:
        raise ValueError(f"could not broadcast input array from shape {node.shape} into shape {shape}") from None
    if shape == a.shape and picks == graph.whole(shape):
        return node
    return _assembled(a.shape, [(a, graph.whole(a.shape)), (node, picks)])


def concatenate(arrays: Sequence[Value], /, axis: int | None = 0, *, dtype: Any = None) -> Node:
    result = result_type(*arrays) if dtype is None else number_type(dtype)
    for value in arrays if dtype is not None else ():
        if not np.can_cast(node_of(value).dtype, result, "same_kind"):
            raise TypeError(f"concatenate cannot cast {node_of(value).dtype} to {result}; use astype")
    nodes = [reshape(cast(value, result), -1) if axis is None else cast(value, result) for value in arrays]
    axis = normalize_axis_index(axis or 0, nodes[0].ndim)
    if len({(node.ndim, node.shape[:axis], node.shape[axis + 1 :]) for node in nodes}) > 1:
        shapes = ", ".join(str(node.shape) for node in nodes)
        raise ValueError(f"concatenate needs shapes that differ only along axis {axis}, not {shapes}")
    pieces, end = [], 0
    for node in nodes:
        picks = graph.whole(node.shape)
        pieces.append((node, (*picks[:axis], picks[axis]._replace(start=end), *picks[axis + 1 :])))
        end += node.shape[axis]
    return _assembled((*nodes[0].shape[:axis], end, *nodes[0].shape[axis + 1 :]), pieces)


def _assembled(shape: Shape, pieces: Sequence[tuple[Node, Picks]]) -> Node:
    copies = tuple((copied(node, contiguous=True), picks) for node, picks in pieces)
    return Assembly(shape, pieces[0][0].dtype, graph.c_strides(shape), copies)


BUILDERS: dict[Any, Callable[..., Any]] = {
    operator.getitem: getitem,
    assigned: _assign,
    np.transpose: transpose,
    np.swapaxes: swapaxes,
    np.broadcast_to: broadcast_to,
    np.expand_dims: expand_dims,
    np.reshape: reshape,
    shaped_like: lambda a, model: reshape(a, model.shape),
    np.concatenate: concatenate,
}
