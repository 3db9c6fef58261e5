"""Whether the NVVM and the nvJitLink that this process loads work together. It does not import Numba.

The libraries themselves are asked, since either may come from a wheel, from conda or from the system.
"""

from __future__ import annotations

import re

from gufunc.interrupts import load_module

Release = tuple[int, int]

_EMPTY_MODULE = b"""
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}
"""


def mismatch() -> str | None:
    """Why nvJitLink cannot read the PTX that NVVM writes, and how to mend that."""
    if (found := releases()) is None:
        return None  # numba-cuda and cuda.core have further ways to a compiler and a linker, and errors of their own
    compiler, linker = found
    if linker >= compiler:
        return None
    # PyTorch pins nvJitLink, so it is NVVM that has to move.
    extra = "nvcc" if linker[0] == 12 else "nvvm"
    return (
        f"nvJitLink {spelled(linker)} cannot link the code of the newer NVVM {spelled(compiler)}; "
        f"install a matching pair: pip install 'cuda-toolkit[{extra},nvjitlink]=={spelled(linker)}.*'"
    )


def releases() -> tuple[Release, Release] | None:
    """The CUDA releases of NVVM and of nvJitLink, if both can be asked."""
    try:
        return _nvvm_release(), load_module("cuda.bindings.nvjitlink").version()
    except Exception:  # a broken installation fails in many ways
        return None


def spelled(release: Release) -> str:
    return "{}.{}".format(*release)


def _nvvm_release() -> Release:
    """NVVM's own version number is the same in many releases, but the header of its PTX names the release."""
    nvvm = load_module("cuda.bindings.nvvm")
    program = nvvm.create_program()
    try:
        nvvm.add_module_to_program(program, _EMPTY_MODULE, len(_EMPTY_MODULE), "empty")
        nvvm.compile_program(program, 0, [])
        ptx = bytearray(nvvm.get_compiled_result_size(program))
        nvvm.get_compiled_result(program, ptx)
    finally:
        nvvm.destroy_program(program)
    ((major, minor),) = re.findall(rb"release (\d+)\.(\d+)", ptx)
    return int(major), int(minor)
