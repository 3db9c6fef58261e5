"""The functions of `np.random` that have no generator in the source, such as `np.random.normal`.

They lower only for a `seeded` interface, in which each row has a hidden generator. On the CPU they are left to Numba,
whose numbers and seeding programs rely on.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gufunc.errors import GlobalDraw, quoting
from gufunc.frontend import arrays, operands
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.interface import Parameter
from gufunc.frontend.library.random import compound, discrete, hypergeometric, sampling  # noqa: F401 (for their methods)
from gufunc.frontend.library.random.continuous import draw_uniform, random, standard_normal
from gufunc.frontend.library.random.integers import integers
from gufunc.frontend.library.random.methods import GENERATOR_METHODS, draws
from gufunc.frontend.library.random.state import new_generator, put
from gufunc.frontend.library.registry import Intrinsic, implements
from gufunc.frontend.promotion import UINT64
from gufunc.frontend.values import Element, Generator, Value

# PCG64's default increment. All rows share it, and start at unrelated places of its cycle of 2**128 states.
_STEP_HIGH, _STEP_LOW = np.uint64(0x5851F42D4C957F2D), np.uint64(0x14057B7EF767814F)
# Those of SplitMix64.
_GOLDEN, _FIRST_FACTOR, _SECOND_FACTOR = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))

_USE_A_GENERATOR = (
    "Draw from `rng = np.random.default_rng(seed)`, with a seed for each row: that uses every thread, "
    "and gives NumPy's numbers on both targets."
)


def row_generator(code: Emitter) -> Generator:
    """Declares the two hidden operands, the call's key and the row's number, and seeds a generator from them."""
    hidden = Parameter(UINT64, (), scalar=True)
    declared = [operands.declare(code, code.name(name), hidden, Element.of(UINT64)) for name in ("key", "row_number")]
    rng = code.call(new_generator)
    code.call(_start, rng, *(arrays.as_scalar(code, each) for each in declared))
    return rng


def _start(rng: Any, key: Any, row: Any) -> None:
    """No two pairs of a key and a row give the same state."""
    low = _scrambled(key + row * _GOLDEN)
    put(rng, low=low, high=_scrambled(low + _scrambled(row + _GOLDEN)))
    put(rng, step_high=_STEP_HIGH, step_low=_STEP_LOW, spare_half=0)


def _scrambled(word: Any) -> Any:
    word = (word ^ word >> 30) * _FIRST_FACTOR
    word = (word ^ word >> 27) * _SECOND_FACTOR
    return word ^ word >> 31


def _seed(rng: Any, seed: Any) -> None:
    _start(rng, np.uint64(seed), np.uint64(0))


def _rand(rng: Any, *shape: int) -> Any:
    return random(rng, shape if shape else None)


def _randn(rng: Any, *shape: int) -> Any:
    return standard_normal(rng, shape if shape else None)


def _randint(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return integers(rng, low, high, size, dtype)


def _uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    """Unlike a generator's, it takes its ends in either order."""
    return draws(draw_uniform, rng, size, np.float64(low), np.float64(high) - np.float64(low))


def _on_the_rows_generator(name: str, function: Callable[..., Any]) -> Intrinsic:
    def call(code: Emitter, *arguments: Value, **keywords: Value) -> Value:
        if code.generator is None:
            reason = f"`np.random.{name}` uses the global generator, which on the CPU is Numba's and takes one thread"
            raise GlobalDraw(quoting(reason, code.line, _USE_A_GENERATOR))
        return code.call(function, code.generator, *arguments, **keywords)

    return Intrinsic(call)


def _of_an_outer_generator(code: Emitter, *arguments: Value, **keywords: Value) -> Value:
    raise code.outside("a generator made outside the kernel would repeat its draws in each row", _USE_A_GENERATOR)


_FUNCTIONS = {name: function for name, function in GENERATOR_METHODS.items() if name != "integers"}
_FUNCTIONS |= dict.fromkeys(("random_sample", "ranf", "sample"), random)
_FUNCTIONS |= {"seed": _seed, "rand": _rand, "randn": _randn, "randint": _randint, "uniform": _uniform}

for _name, _function in _FUNCTIONS.items():
    implements(f"numpy.random.{_name}")(_on_the_rows_generator(_name, _function))
implements("numpy.random.method")(Intrinsic(_of_an_outer_generator))
