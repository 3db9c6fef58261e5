"""Records operations on arrays, and composes the kernels behind them into as few as will run well.

(function → tracing → captures) → array → aliases → trace → (arithmetic, shapes, custom)
→ graph → clusters → groups → compose → kernel_call → executable
"""

from gufunc.fusion.array import LazyArray, lazy, prepare
from gufunc.fusion.function import fuse

__all__ = ["LazyArray", "fuse", "lazy", "prepare"]
