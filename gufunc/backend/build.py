"""Gets the machine code of a listing: from the disk cache if it is there, and only else from Numba."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

from gufunc.backend import cache
from gufunc.backend.listing import Listing
from gufunc.backend.rows import RowFunction, Typing
from gufunc.options import Options

CPU_PACKAGES = ("numpy", "numba", "llvmlite")
CUDA_PACKAGES = (*CPU_PACKAGES, "numba-cuda", "nvidia-nvvm", "nvidia-nvjitlink", "nvidia-cuda-nvcc-cu12")

T = TypeVar("T")
_loaded: dict[str, Any] = {}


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

    return _obtain(key, options, make, load)


def for_cuda(listing: Listing, options: Options, row: RowFunction | None, capability: tuple[int, int]) -> bytes:
    """The cubin, in which the kernel of launch `k` is `launch_{k}`."""
    key = _key(listing, options, row, _versions(CUDA_PACKAGES), capability, listing.prints)
    fastmath = options.fastmath is True or options.fastmath == {"fast"}  # NVVM has no finer switch

    def make() -> tuple[bytes, bool]:
        if row:
            return _module("opaque").cubin(row, listing, capability, fastmath), True
        return _module("cuda").compile_listing(listing, capability, fastmath), True

    return _obtain(key, options, make, bytes)


def typing_of(row: RowFunction, options: Options) -> Typing:
    """What Numba's type inference says about a function that did not lower."""
    key = cache.key(row.identity, _versions(CPU_PACKAGES))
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
    return importlib.import_module(f"gufunc.backend.{name}")


def _versions(packages: tuple[str, ...]) -> list[str | None]:
    return list(map(version, packages))


@functools.cache
def version(package: str) -> str | None:
    return next((found.version for found in importlib.metadata.distributions(name=package)), None)
