"""Marsaglia and Tsang's ziggurat, for the normal and the exponential distribution.

256 layers of equal area cover the density. A point in a layer's core is taken at once, one in the wedge beside the core
is tested against the density, and layer 0 also stands for the tail.
"""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gufunc.frontend import arrays
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.random.bits import next_fraction, next_half, next_word
from gufunc.frontend.library.registry import intrinsic
from gufunc.frontend.values import Array, Element

# Where the tails begin.
_NORMAL_TAIL = 3.6541528853610087963519472518
_OVER_NORMAL_TAIL = 0.27366123732975827203338247596
_EXPONENTIAL_TAIL = 7.6971174701310497140446280481


@functools.cache
def _numbas_tables() -> ModuleType:
    """Numba ships NumPy's tables. Their file is run alone, so that a cached kernel still imports no Numba."""
    numba = importlib.util.find_spec("numba")
    assert numba and numba.origin
    spec = importlib.util.spec_from_file_location("ziggurat", Path(numba.origin).parent / "np/random/_constants.py")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@intrinsic()
def _layers(code: Emitter, density: str, element: Element) -> tuple[Array, Array, Array]:
    """For each layer: the integer at which its core ends, the width of one step of that integer, and its height."""
    suffix = {"normal": "i", "exponential": "e"}[density] + ("_float" if element.dtype == np.float32 else "_double")
    cores, steps, heights = (getattr(_numbas_tables(), letter + suffix) for letter in "kwf")
    return arrays.table(code, cores.astype(np.int64)), arrays.table(code, steps), arrays.table(code, heights)


def draw_normal(rng: Any, real: Any = np.float64) -> Any:
    cores, steps, heights = _layers("normal", real)
    while True:
        bits = np.int64(next_half(rng) if real == np.float32 else next_word(rng))
        layer, position = bits & 255, bits >> 9 & (1 << 52) - 1
        x = real(position) * steps[layer] * real(1 - (bits >> 7 & 2))  # a branch on the sign could not be predicted
        if position < cores[layer]:
            return x
        if layer == 0:
            beyond = _normal_tail(rng, real)
            return -beyond if position & 256 else beyond
        if _height_in(rng, heights, layer) < np.exp(-0.5 * np.float64(x) * np.float64(x)):
            return x


def _normal_tail(rng: Any, real: Any) -> Any:
    while True:
        x = real(-_OVER_NORMAL_TAIL) * np.log1p(-next_fraction(rng, real))
        y = -np.log1p(-next_fraction(rng, real))
        if y + y > x * x:
            return real(_NORMAL_TAIL) + x


def draw_exponential(rng: Any, real: Any = np.float64) -> Any:
    cores, steps, heights = _layers("exponential", real)
    while True:
        bits = np.int64(next_half(rng) >> 1 if real == np.float32 else next_word(rng) >> 3)
        layer, position = bits & 255, bits >> 8
        x = real(position) * steps[layer]
        if position < cores[layer]:
            return x
        if layer == 0:
            return real(_EXPONENTIAL_TAIL) - np.log1p(-next_fraction(rng, real))
        if _height_in(rng, heights, layer) < np.exp(-x):
            return x


def _height_in(rng: Any, heights: Any, layer: Any) -> Any:
    return (heights[layer - 1] - heights[layer]) * next_fraction(rng, heights.dtype) + heights[layer]
