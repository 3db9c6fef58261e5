"""How the library tells a derivative what to follow, where its loops alone would mislead it."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend import arrays, elementwise
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.checks import differentiating
from gufunc.frontend.library.registry import intrinsic
from gufunc.frontend.values import Scalar, Value
from gufunc.ir.nodes import Expr, Op


def _marked(code: Emitter, name: str, value: Value) -> Value:
    if not code.interface.differentiable or (x := arrays.as_operand(code, value)).dtype.kind not in "fc":
        return value

    def at(number: Scalar) -> Expr:
        return Op(name, (number.expr,), number.dtype)

    return Scalar(at(x), x.nominal) if isinstance(x, Scalar) else elementwise.combine(code, [x], x.element, at, 1)


@intrinsic()
def detached(code: Emitter, value: Value) -> Value:
    """The same numbers, as constants to derivatives of every order."""
    return _marked(code, "detach", value)


@intrinsic()
def unvaried(code: Emitter, value: Value) -> Value:
    """The same floats. A derivative that would vary them is refused."""
    return _marked(code, "bitcast", value)


def variation(x: Any) -> Any:
    """Zero, with the derivatives of `x`."""
    return x - detached(x)


def steep(x: Any, order: int) -> Any:
    """Zero, whose derivative of this order is not finite where `x` varies. It is added where none exists."""
    change = variation(x)
    return (change.real + change.imag) ** (order - 0.5)


def root_of_sum(total: Any) -> Any:
    """Of squares. The tip of this cone has the derivative zero, as that of `hypot` has."""
    if differentiating():
        return np.sqrt(total) if total != 0 else detached(total)
    return np.sqrt(total)
