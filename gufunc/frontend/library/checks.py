"""How the library's loops refuse their arguments.

A kernel that can raise makes a CUDA call wait for the device. So a check that would be a function's only way to raise
is made only `if checking()`.
"""

from __future__ import annotations

from gufunc.frontend import scalars
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.frozen import Error
from gufunc.frontend.library.registry import intrinsic
from gufunc.frontend.values import Scalar


@intrinsic()
def checking(code: Emitter) -> Scalar:
    """Whether the kernel is built with `boundscheck=True`."""
    return scalars.number(code.interface.boundscheck)


@intrinsic()
def require_equal(code: Emitter, p: Scalar, q: Scalar, what: str, error: Error = Error(ValueError)) -> None:
    """Raises unless two lengths are equal, and costs nothing if they are known to be."""
    code.guard(code.ranges.differs(p.expr, q.expr), error.exception, f"{what}: got ", p.expr, " and ", q.expr)


@intrinsic()
def unsupported(code: Emitter, reason: str) -> None:
    raise code.outside(reason)
