"""The functions that a kernel may call. Importing a module here registers what it implements."""

from gufunc.frontend.library import builtin, creation, mathematics, ufuncs
from gufunc.frontend.library.dtypes import convert
from gufunc.frontend.library.registry import FUNCTIONS

__all__ = ["FUNCTIONS", "builtin", "convert", "creation", "mathematics", "ufuncs"]
