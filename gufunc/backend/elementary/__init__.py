"""gufunc's own elementary functions for the CPU, written inline so that a loop around them can be vectorised.

Each is one formula, in which every rounding is written out. A vector's lane and the scalar tail therefore give the same
bits. All are within 2 ulp, and give C's special values.
"""

from __future__ import annotations

from gufunc.backend.elementary import exponential, logarithm, trigonometric
from gufunc.backend.values import Register

FUNCTIONS = {
    "exp": exponential.exp,
    "expm1": exponential.expm1,
    "tanh": exponential.tanh,
    "erf": exponential.erf,
    "log": logarithm.log,
    "log1p": logarithm.log1p,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
}
WITHOUT_FMA = frozenset({"exp"})  # the others need fused multiply-adds to keep their bounds


def function(name: str, x: Register, *others: Register) -> Register:
    """C's function of this name: gufunc's own where there is one, else the library's."""
    if name in FUNCTIONS and not x.flavour.cuda and (x.flavour.has_fma or name in WITHOUT_FMA):
        return FUNCTIONS[name](x)
    return x.math(name, *others)
