"""The kernels behind NumPy's operations: plain Python, lowered like any user's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gufunc.errors import CompileError
from gufunc.frontend import Interface, Parameter, capture
from gufunc.frontend.lower import lower
from gufunc.fusion.operation import Operation, normalised

Function = Callable[..., Any]


@functools.lru_cache(maxsize=1024)
def lowered(name: str, kernel: Function, inputs: tuple[Parameter, ...], output: Parameter) -> Operation:
    try:
        return Operation(name, normalised(lower(capture(kernel), Interface(inputs, (output,)))), len(inputs))
    except CompileError as error:
        given = " and ".join(str(each.dtype) for each in inputs)
        raise TypeError(f"{name} of {given} is not supported on a LazyArray; call compute() first") from error


@functools.lru_cache(maxsize=256)
def elementwise(function: Function, nin: int) -> Function:
    """The operands are arrays of one element, since the front end gives NumPy's rules only to arrays."""

    def unary(a: Any, out: Any) -> None:
        out[:] = function(a)

    def binary(a: Any, b: Any, out: Any) -> None:
        out[:] = function(a, b)

    def ternary(a: Any, b: Any, c: Any, out: Any) -> None:
        out[:] = function(a, b, c)

    kernels: tuple[Function, ...] = unary, binary, ternary
    return kernels[nin - 1]


@functools.lru_cache(maxsize=256, typed=True)
def with_constant(function: Function, constant: float) -> Function:
    """Lets the compiler see an exponent, or a number of decimals."""

    def kernel(a: Any, out: Any) -> None:
        out[:] = function(a, constant)

    return kernel


def copy(a: Any, out: Any) -> None:
    out[:] = a.astype(out.dtype)


def from_parts(real: Any, imag: Any, out: Any) -> None:
    out[0] = complex(real[0], imag[0])


def integer_power(a: Any, b: Any, out: Any) -> None:
    if b[0] < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    out[:] = np.power(a, b)


def total(a: Any, out: Any) -> None:
    out[0] = a.sum(dtype=out.dtype)


def mean(a: Any, out: Any) -> None:
    out[0] = a.mean()


@functools.lru_cache(maxsize=64, typed=True)
def extreme(choose: Function, seed: float) -> Function:
    """Starting from a seed, it reads each element once and has no empty row to refuse."""

    def kernel(a: Any, out: Any) -> None:
        best = a.dtype.type(seed)
        for x in a.flat:
            best = choose(best, x)
        out[0] = best

    return kernel


def dot(a: Any, b: Any, out: Any) -> None:
    out[0] = (a * b).sum()


def matmul(a: Any, b: Any, out: Any) -> None:
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            product = out.dtype.type(0)
            for k in range(a.shape[1]):
                product += a[i, k] * b[k, j]
            out[i, j] = product
