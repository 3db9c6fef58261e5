"""The functions that a kernel may call. Importing a module here registers what it implements."""

from gufunc.frontend.library import (  # noqa: F401
    builtin,
    counts,
    creation,
    fits,
    fourier,
    jacobi,
    linalg,
    mathematics,
    order,
    qr,
    quantiles,
    random,
    reductions,
    scans,
    searching,
    shapes,
    ufuncs,
    windows,
)
from gufunc.frontend.library.dtypes import convert
from gufunc.frontend.library.registry import FUNCTIONS

__all__ = ["FUNCTIONS", "convert"]
