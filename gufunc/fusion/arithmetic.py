"""Builds the nodes of NumPy's element-wise functions, reductions and products, with NumPy's types."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gufunc.buffers.operand import WEAK
from gufunc.frontend import Parameter, promotion
from gufunc.fusion import graph, kernels
from gufunc.fusion.graph import Node, Number, Output, Pick, Shape

Value = Any  # a node, or a Python or NumPy number

_PYTHON = {dtype: kind for kind, dtype in WEAK.items()}


def node_of(value: Value) -> Node:
    if isinstance(value, Node):
        return value
    weak = type(value) in WEAK
    return Number((), WEAK[type(value)] if weak else np.asarray(value).dtype, (), lambda: value, (), weak=weak)


def on_numbers(function: Callable[..., Any], *values: Value) -> Node:
    """A Python operator on Python numbers, whose result is as weak as they are."""
    kind = type(function(*(_PYTHON[value.dtype](1) if isinstance(value, Node) else value for value in values)))

    def checked(*numbers: Any) -> Any:
        if type(result := function(*numbers)) is not kind:
            raise TypeError(f"{function.__name__}{numbers} is no {kind.__name__}, as it was when traced; pass floats")
        return result

    return Number((), np.dtype(kind), (), checked, tuple(map(node_of, values)), weak=kind in WEAK)


def mapped(name: str, kernel: Callable[..., Any], inputs: Sequence[Node], dtype: np.dtype, **layout: Any) -> Output:
    shape = np.broadcast_shapes(*(node.shape for node in inputs))
    operation = kernels.lowered(name, kernel, tuple(Parameter(node.dtype, ()) for node in inputs), Parameter(dtype, ()))
    return graph.apply(operation, [graph.spread(node, shape) for node in inputs], shape, [((), dtype)], **layout)[0]


def copied(node: Node, contiguous: bool = False) -> Output:
    return mapped("copy", kernels.copy, [cast(node, node.dtype)], node.dtype, contiguous=contiguous)


def cast(value: Value, dtype: np.dtype) -> Node:
    node = node_of(value)
    if node.weak:
        if node is not value:
            return node_of(dtype.type(value))
        return Number((), dtype, (), dtype.type, (node,))
    return node if node.dtype == dtype else mapped("astype", kernels.copy, [node], dtype)


def astype(value: Value, dtype: Any, /, *, copy: bool = True) -> Node:
    return cast(value, number_type(dtype))


def number_type(given: Any) -> np.dtype:
    if not promotion.is_number(dtype := np.dtype(given)):
        raise TypeError(f"a LazyArray holds bools and numbers of up to 64 bits, not {dtype}")
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def ufunc(function: np.ufunc, *values: Value, dtype: Any = None) -> Node | tuple[Node, ...]:
    if function is np.divmod:
        return tuple(_ufunc(each, values, dtype) for each in (np.floor_divide, np.remainder))
    if function.nout != 1 or function.signature or function.nin > 2:
        raise TypeError(f"{function.__name__} is not supported on a LazyArray; call compute() first")
    return _ufunc(function, values, dtype)


def _ufunc(function: np.ufunc, values: Sequence[Value], dtype: Any) -> Node:
    *dtypes, result = _loop(function, values, dtype)
    name, inputs = function.__name__, list(map(cast, values, dtypes))
    if function is np.power and type(exponent := values[1]) in (int, float):
        if exponent < 0 and result.kind in "iu":
            raise ValueError("Integers to negative integer powers are not allowed.")
        return mapped(name, kernels.with_constant(np.power, exponent), inputs[:1], result)
    refuses = function is np.power and result.kind == "i"
    return mapped(
        name, kernels.integer_power if refuses else kernels.elementwise(function, len(inputs)), inputs, result
    )


def _loop(function: np.ufunc, values: Sequence[Value], dtype: Any = None) -> tuple[np.dtype, ...]:
    nodes = list(map(node_of, values))
    if function in promotion.COMPARISONS and any(type(value) is int and value >= 2**63 for value in values):
        nodes = [node_of(np.uint64(value)) if type(value) is int else node for value, node in zip(values, nodes)]
    if dtype is None and (loop := promotion.numpy_loop(function, tuple(map(_nominal, nodes)))):
        return loop
    given = (_PYTHON[node.dtype] if node.weak else node.dtype for node in nodes)
    asked = None if dtype is None else number_type(dtype)
    return function.resolve_dtypes((*given, None), signature=(*[None] * len(nodes), asked))  # or NumPy's own error


def _nominal(node: Node) -> promotion.Nominal:
    return promotion.Nominal(node.dtype, node.weak)


def result_type(*values: Value) -> np.dtype:
    return promotion.common(_nominal(node_of(value)) for value in values).dtype


def where(condition: Value, x: Value, y: Value, /) -> Node:
    dtype = result_type(x, y)
    inputs = cast(condition, np.dtype(bool)), cast(x, dtype), cast(y, dtype)
    return mapped("where", kernels.elementwise(np.where, 3), inputs, dtype)


def clip(a: Value, a_min: Value = None, a_max: Value = None, *, min: Value = None, max: Value = None) -> Node:
    node = node_of(a)
    for function, bound in (np.maximum, min if a_min is None else a_min), (np.minimum, max if a_max is None else a_max):
        if type(bound) is int and node.dtype.kind in "iu":  # as in NumPy, a bound beyond the type's range is idle
            limits = np.iinfo(node.dtype)
            bound = None if (bound < limits.min if function is np.maximum else bound > limits.max) else bound
        node = node if bound is None else _ufunc(function, (node, bound), None)
    return node


def rounded(a: Node, decimals: int = 0) -> Node:
    dtype = np.round(np.ones(1, a.dtype), decimals).dtype
    return mapped("round", kernels.with_constant(np.round, decimals), [cast(a, dtype)], dtype)


def unary(function: Callable[..., Any], a: Node, /) -> Node:
    dtype = function(np.ones(1, a.dtype)).dtype
    return mapped(function.__name__, kernels.elementwise(function, 1), [cast(a, a.dtype)], dtype)


def from_parts(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    """`real + 1j * imag`, which keeps an infinity or a NaN in its own part."""
    result = np.array(real, np.result_type(real, np.complex64))
    result.imag = imag
    return result


def _from_parts(real: Node, imag: Node) -> Node:
    return mapped("complex", kernels.from_parts, [real, imag], np.result_type(real.dtype, np.complex64))


def total(a: Node, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    result = promotion.summing(a.dtype) if dtype is None else number_type(dtype)
    return _reduced("sum", kernels.total, a, axis, keepdims, result)


def mean(a: Node, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    result = promotion.floating(a.dtype) if dtype is None else number_type(dtype)
    return _reduced("mean", kernels.mean, a if dtype is None else cast(a, result), axis, keepdims, result)


def extreme(choose: np.ufunc, a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
    if any(a.shape[each] == 0 for each in _axes(a, axis)):
        raise ValueError(f"zero-size array to reduction operation {choose.__name__} which has no identity")
    limits: tuple[float, float] = (False, True) if a.dtype.kind == "b" else (-np.inf, np.inf)
    if a.dtype.kind in "iu":
        limits = np.iinfo(a.dtype).min, np.iinfo(a.dtype).max
    kernel = kernels.extreme(choose, limits[choose is np.minimum])
    return _reduced(choose.__name__[:3], kernel, a, axis, keepdims, a.dtype)


def _axes(node: Node, axis: Any) -> Sequence[int]:
    return range(node.ndim) if axis is None else normalize_axis_tuple(axis, node.ndim)


def _reduced(name: str, kernel: Callable[..., Any], a: Node, axis: Any, keepdims: bool, dtype: np.dtype) -> Node:
    axes = _axes(a, axis)
    kept = [each for each in range(a.ndim) if each not in axes]
    core = [each for each in a.order if each in axes and a.shape[each] != 1]
    places = kept + core
    picks = tuple(Pick(places.index(each) if each in places else None) for each in range(a.ndim))
    rows = graph.view(cast(a, a.dtype), tuple(a.shape[each] for each in places), picks)
    sizes = {f"n{k}": a.shape[each] for k, each in enumerate(core)}
    operation = kernels.lowered(name, kernel, (Parameter(a.dtype, tuple(sizes)),), Parameter(dtype, ()))
    (result,) = graph.apply(operation, [rows], rows.shape[: len(kept)], [((), dtype)], sizes)
    shape = tuple(1 if each in axes else length for each, length in enumerate(a.shape))
    return graph.view(result, shape, graph.along(kept, result.shape)) if keepdims else result


def matmul(first: Value, second: Value, /, *, dtype: Any = None) -> Node:
    """A product with a vector is a dot product for each row, which can then share a kernel with other work on rows."""
    *dtypes, result = _loop(np.multiply, (first, second), dtype)
    a, b = map(cast, (first, second), dtypes)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[max(-2, -b.ndim)]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} do not share their inner dimension")
    sizes = {"k": a.shape[-1]}
    if a.ndim > 1 and b.ndim > 1:
        sizes |= {"m": a.shape[-2], "n": b.shape[-1]}
        return _product(kernels.matmul, a, b, (("m", "k"), ("k", "n"), ("m", "n")), sizes)
    if b.ndim > 1:
        dims = (*range(b.ndim - 2), b.ndim - 1, b.ndim - 2)
        b = graph.view(b, tuple(b.shape[dim] for dim in dims), graph.along(dims, b.shape))
    if promotion.is_half(result):  # NumPy rounds only the sum
        a, b = cast(a, promotion.FLOAT32), cast(b, promotion.FLOAT32)
    return cast(_product(kernels.dot, a, b, (("k",), ("k",), ()), sizes), result)


def _product(kernel: Callable[..., Any], a: Node, b: Node, cores: Sequence[tuple[str, ...]], sizes: Any) -> Node:
    loop_shape: Shape = np.broadcast_shapes(a.shape[: -len(cores[0])], b.shape[: -len(cores[1])])
    *shapes, shape = (tuple(sizes[name] for name in core) for core in cores)
    *inputs, output = (Parameter(a.dtype, core) for core in cores)
    rows = [graph.spread(node, loop_shape + core) for node, core in zip((a, b), shapes)]
    operation = kernels.lowered("matmul", kernel, tuple(inputs), output)
    return graph.apply(operation, rows, loop_shape, [(shape, a.dtype)], sizes)[0]


BUILDERS: dict[Any, Callable[..., Any]] = {
    np.astype: astype,
    from_parts: _from_parts,
    np.where: where,
    np.clip: clip,
    np.sum: total,
    np.mean: mean,
    np.matmul: matmul,
    **dict.fromkeys((np.round, np.around), rounded),
    **dict.fromkeys((np.max, np.amax), functools.partial(extreme, np.maximum)),
    **dict.fromkeys((np.min, np.amin), functools.partial(extreme, np.minimum)),
    **{
        function: functools.partial(unary, function)
        for function in (np.real, np.imag, np.angle, np.sinc, np.fix, np.nan_to_num, np.isposinf, np.isneginf)
    },
}
