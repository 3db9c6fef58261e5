"""Generalized ufuncs for GPUs and CPUs, from a plain loop over one row."""

from gufunc.builders import GUFuncVectorize, guvectorize, vectorize
from gufunc.errors import CompileError
from gufunc.runtime import supports_cuda
from gufunc.ufunc import GeneralizedUFunc

__all__ = ["CompileError", "GUFuncVectorize", "GeneralizedUFunc", "guvectorize", "supports_cuda", "vectorize"]
