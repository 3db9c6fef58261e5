"""Generalized ufuncs for GPUs and CPUs, from a plain loop over one row."""

from typing import Any

from gufunc import registry
from gufunc.arrays import libraries
from gufunc.builders import GUFuncVectorize, guvectorize, vectorize
from gufunc.errors import CompileError
from gufunc.interrupts import load_module
from gufunc.runtime import supports_cuda
from gufunc.ufunc import GeneralizedUFunc

registry.libraries = libraries

_FUSION = ["LazyArray", "fuse", "lazy", "prepare"]  # imported on first use
__all__ = ["CompileError", "GUFuncVectorize", "GeneralizedUFunc", "guvectorize", "supports_cuda", "vectorize"]
__all__ += _FUSION


def __getattr__(name: str) -> Any:
    if name not in _FUSION:
        raise AttributeError(f"module 'gufunc' has no attribute {name!r}")
    return getattr(load_module("gufunc.fusion"), name)
