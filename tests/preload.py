"""What would otherwise take the first seconds of every test module. It starts no thread and touches no device."""

import gc
import importlib

import numba

from tests.support import TARGET

for name in ("frontend.lower", "schedule.arrange", "backend.printer", "backend.cpu"):
    importlib.import_module(f"gufunc.{name}")
if TARGET == "cuda":
    importlib.import_module("cupy")
    importlib.import_module("gufunc.backend.cuda")

numba.njit("f8(f8[:])")(lambda a: a.sum())  # Numba loads its implementations during its first compile
gc.freeze()
