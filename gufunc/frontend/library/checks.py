"""How the library's loops refuse their arguments.

A kernel that can raise makes a CUDA call wait for the device. So a check that would be a function's only way to raise
is made only `if checking()`.
"""

from __future__ import annotations

from gufunc.frontend import scalars
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.frozen import Error
from gufunc.frontend.library.registry import intrinsic
from gufunc.frontend.values import Scalar, Value, describe


@intrinsic()
def checking(code: Emitter) -> Scalar:
    """Whether the kernel is built with `boundscheck=True`."""
    return scalars.number(code.interface.boundscheck)


@intrinsic()
def differentiating(code: Emitter) -> Scalar:
    """Whether the kernel is lowered for the sake of its derivative."""
    return scalars.number(code.interface.differentiable)


@intrinsic()
def require_equal(code: Emitter, p: Scalar, q: Scalar, what: str, error: Error = Error(ValueError)) -> None:
    """Raises unless two lengths are equal, and costs nothing if they are known to be."""
    code.guard(code.ranges.differs(p.expr, q.expr), error.exception, f"{what}: got ", p.expr, " and ", q.expr)


@intrinsic()
def unsupported(code: Emitter, reason: str) -> None:
    raise code.outside(reason)


@intrinsic()
def require_integer(code: Emitter, value: Value, what: str) -> None:
    if not isinstance(value, Scalar) or value.dtype.kind not in "iu":
        raise code.outside(f"{what} must be an integer, and is {describe(value)}", "Convert it with `int()`.")


@intrinsic()
def settled(code: Emitter, test: Scalar) -> Scalar:
    """`test`. If it follows from the call's sizes, only the branch that it picks is compiled and given memory."""
    is_known = scalars.constant(test) is not None
    return test if is_known else scalars.python_number(scalars.build("settle", test.expr))
