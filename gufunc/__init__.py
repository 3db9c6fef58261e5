"""Generalized ufuncs for GPUs and CPUs, from a plain loop over one row."""

import importlib
from typing import Any

_HOMES = {
    "CompileError": "errors",
    "GUFuncVectorize": "builders",
    "GeneralizedUFunc": "ufunc",
    "guvectorize": "builders",
    "supports_cuda": "runtime",
    "vectorize": "builders",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gufunc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"gufunc.{_HOMES[name]}"), name)
