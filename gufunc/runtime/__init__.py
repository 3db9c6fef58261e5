"""Runs a kernel on arrays whose types and geometry are settled."""

from gufunc.runtime.devices import require_cuda, supports_cuda
from gufunc.runtime.plan import Plan
from gufunc.runtime.routine import Routine

__all__ = ["Plan", "Routine", "require_cuda", "supports_cuda"]
