"""Gets the machine code of a listing: from the disk cache if it is there, and only else from Numba."""

from __future__ import annotations

import functools
import importlib.metadata
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from gufunc.backend import cache
from gufunc.backend.listing import Listing
from gufunc.backend.rows import RowFunction, Typing
from gufunc.interrupts import load_module, whole_imports
from gufunc.options import Options
from gufunc.recursion import within_the_stack

CPU_PACKAGES = ("numpy", "numba", "llvmlite")
TOOLKIT_PACKAGES = ("nvidia-nvvm", "nvidia-nvjitlink", "nvidia-cuda-nvcc-cu12", "nvidia-nvjitlink-cu12")
CUDA_PACKAGES = (*CPU_PACKAGES, "numba-cuda", "cuda-core", *TOOLKIT_PACKAGES)

T = TypeVar("T")
_loaded: dict[str, Any] = {}


@whole_imports()
def for_cpu(listing: Listing, options: Options, row: RowFunction | None) -> tuple[Callable[..., object], ...]:
    """The entry point of each launch: see `native`."""
    native = _module("native")
    key = _key(listing, options, row, _versions(CPU_PACKAGES), native.processor())
    symbol = f"gufunc_{key[:24]}"

    def make() -> tuple[bytes, bool]:
        run_row = row and _module("opaque").for_cpu(row, options, symbol)
        return _module("cpu").compile_listing(listing, symbol, options.fastmath, run_row)  # type: ignore[no-any-return]

    def load(code: bytes) -> tuple[Callable[..., object], ...]:
        find = native.load(code) if listing.standalone else _module("cpu").load_hosted(code)
        return tuple(native.entry_point(find, f"{symbol}_{k}") for k in range(len(listing.functions)))

    with within_the_stack(listing.functions[0].name):
        return _obtain(key, options, make, load)


def cpu_has_fma() -> bool:
    return bool(_module("native").has_fma())


@whole_imports()
def for_cuda(listing: Listing, options: Options, row: RowFunction | None, capability: tuple[int, int]) -> bytes:
    """The cubin, in which the kernel of launch `k` is `launch_{k}`."""
    key = _key(listing, options, row, _versions(CUDA_PACKAGES), toolkit(), capability, listing.prints)
    fastmath = options.fastmath is True or options.fastmath == {"fast"}  # NVVM has no finer switch

    def make() -> tuple[bytes, bool]:
        if row:
            return _module("opaque").cubin(row, listing, capability, fastmath), True
        return _module("cuda").compile_listing(listing, capability, fastmath), True

    with within_the_stack(listing.functions[0].name):
        return _obtain(key, options, make, bytes)


@whole_imports()
def typing_of(row: RowFunction, options: Options) -> Typing:
    """What Numba's type inference says about a function that did not lower."""
    key = cache.key(row.identity, _versions(CPU_PACKAGES))
    with within_the_stack(row.captured.name):
        return _obtain(key, options, lambda: (pickle.dumps(_module("opaque").infer(row, options)), True), pickle.loads)


def _obtain(key: str, options: Options, make: Callable[[], tuple[bytes, bool]], load: Callable[[bytes], T]) -> T:
    """`make` gives the code, and whether another process could use it."""
    if key not in _loaded and options.cache and (code := cache.read(key)) is not None:
        _loaded.setdefault(key, load(code))
    if key not in _loaded:
        with _module("translate").global_compiler_lock:
            if key not in _loaded:  # another thread may have compiled it meanwhile
                code, portable = make()
                if options.cache and portable:
                    cache.write(key, code)
                _loaded.setdefault(key, load(code))
    return _loaded[key]  # type: ignore[no-any-return]


def _key(listing: Listing, options: Options, row: RowFunction | None, *machine: object) -> str:
    fastmath = sorted(options.fastmath) if isinstance(options.fastmath, frozenset) else options.fastmath
    opaque = row and (row.identity, options.boundscheck)
    return cache.key(listing.source, listing.functions, listing.constants, fastmath, opaque, *machine)


def _module(name: str) -> Any:
    return load_module(f"gufunc.backend.{name}")


def _versions(packages: tuple[str, ...]) -> list[str | None]:
    return list(map(version, packages))


@functools.cache
def toolkit() -> tuple[tuple[str, int, int] | None, ...]:
    """The files of NVVM, nvJitLink and libdevice. A system's or conda's toolkit has no package to tell its version."""
    finder = load_module("cuda.pathfinder")

    def identify(find: Callable[[], str]) -> tuple[str, int, int] | None:
        try:
            path = Path(find()).resolve()
        except (finder.DynamicLibNotFoundError, finder.BitcodeLibNotFoundError):
            return None  # the compiler will say so, if it has no other way to the file
        return path.name, path.stat().st_size, int(path.stat().st_mtime)

    return (
        identify(lambda: finder.load_nvidia_dynamic_lib("nvvm").abs_path),
        identify(lambda: finder.load_nvidia_dynamic_lib("nvJitLink").abs_path),
        identify(lambda: finder.find_bitcode_lib("device")),
    )


@functools.cache
@whole_imports()
def version(package: str) -> str | None:
    return next((found.version for found in importlib.metadata.distributions(name=package)), None)
