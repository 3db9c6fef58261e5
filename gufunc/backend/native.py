"""Loads CPU code into the process, without Numba.

The entry point of a launch is the built-in function `run(positions, first, stop, worker, *frame)`. It releases the
GIL, runs the tasks from `first` on, and returns the number of the first that it did not run. That is `stop`, unless the
tasks are of unknown cost and used up their time. The frame holds NumPy arrays, of any rank, order and flags, and NumPy
scalars. `positions` is an int64 array that says where in the frame each of the printed function's arguments is.
For tasks of unknown cost it ends with a value of `listing.Unfinished`.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable

import llvmlite.binding as llvm

METH_VARARGS = 1
_NEW_FUNCTION = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class _MethodDefinition(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p)]


@functools.cache
def processor() -> tuple[str, str, str]:
    """The triple, the model and the features of this CPU, or of the one that Numba is told to compile for."""
    model = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = "" if model.lower() == "generic" else llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), model, os.environ.get("NUMBA_CPU_FEATURES", features)


def has_fma() -> bool:
    """Of the processors that Numba runs on, only older x86 ones lack a fused multiply-add."""
    triple, _, features = processor()
    return not triple.startswith("x86") or "+fma" in features.split(",")


def target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, model, features = processor()
    target = llvm.Target.from_triple(triple)
    relocation = "static" if target.name.startswith("x86") else "pic" if target.name.startswith("ppc") else "default"
    return target.create_target_machine(model, features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True)


def load(code: bytes) -> Callable[[str], int]:
    """The function that finds the symbols of an object file. The code stays loaded for as long as it lives."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address  # type: ignore[no-any-return]


def entry_point(find: Callable[[str], int], symbol: str) -> Callable[..., object]:
    """A built-in function costs a tenth as much to call as one of ctypes."""
    definition = _MethodDefinition(b"run", find(symbol), METH_VARARGS, None)
    return _NEW_FUNCTION(ctypes.addressof(definition), (definition, find), None)  # type: ignore[no-any-return]
