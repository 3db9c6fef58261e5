"""The kernels behind `reduce`, `accumulate`, `reduceat` and `at`, each a plain loop around a scalar function `op`.

`first` and `result` convert a value to the type of `op`'s first parameter and of its result.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Scalar = Callable[..., Any]
Fold = tuple[str, Callable[..., None]]  # a layout and a kernel


def unchanged(value: Any) -> Any:
    return value


def reduce_from_first(op: Scalar, first: Scalar, result: Scalar) -> Fold:
    def reduce(row: Any, out: Any) -> None:
        total = first(row[0])
        for i in range(1, row.shape[0]):
            total = result(op(total, row[i]))
        out[0] = total

    return "(n)->()", reduce


def reduce_from_initial(op: Scalar, first: Scalar, result: Scalar) -> Fold:
    def reduce(row: Any, initial: Any, out: Any) -> None:
        total = initial
        for i in range(row.shape[0]):
            total = result(op(total, row[i]))
        out[0] = total

    return "(n),()->()", reduce


def reduce_where(op: Scalar, first: Scalar, result: Scalar) -> Fold:
    def reduce(row: Any, initial: Any, where: Any, out: Any) -> None:
        total = initial
        for i in range(row.shape[0]):
            if where[i]:
                total = result(op(total, row[i]))
        out[0] = total

    return "(n),(),(n)->()", reduce


def accumulate(op: Scalar, first: Scalar, result: Scalar) -> Fold:
    def accumulate(row: Any, out: Any) -> None:
        if row.shape[0] == 0:
            return
        total = first(row[0])
        out[0] = total
        for i in range(1, row.shape[0]):
            total = result(op(total, row[i]))
            out[i] = total

    return "(n)->(n)", accumulate


def reduceat(op: Scalar, first: Scalar, result: Scalar) -> Fold:
    def reduceat(row: Any, start: Any, stop: Any, out: Any) -> None:
        total = first(row[start])
        for i in range(start + 1, stop):
            total = result(op(total, row[i]))
        out[0] = total

    return "(n),(),()->()", reduceat


def unary_at(op: Scalar, first: Scalar, result: Scalar) -> Fold:
    def at(array: Any, places: Any) -> None:
        for i in range(places.shape[0]):
            array[places[i]] = result(op(first(array[places[i]])))

    return "(n),(k)", at


def binary_at(op: Scalar, first: Scalar, result: Scalar) -> Fold:
    def at(array: Any, places: Any, values: Any) -> None:
        for i in range(places.shape[0]):
            array[places[i]] = result(op(first(array[places[i]]), values[i]))

    return "(n),(k),(k)", at
