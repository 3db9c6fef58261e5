"""`np.random.default_rng`: NumPy's seed sequence hashes a seed into a pool of four words, and the pool into a state."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend import arrays
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.library.random.bits import advance
from gufunc.frontend.library.random.methods import refuse
from gufunc.frontend.library.random.state import get, new_generator, put
from gufunc.frontend.library.registry import intrinsic
from gufunc.frontend.promotion import UINT64
from gufunc.frontend.scalars import cast
from gufunc.frontend.values import Array, Generator, Scalar, Value, describe

# A hash has a key, which is multiplied at each use: the first key and the factor, into the pool and out of it.
_KEY_IN, _FACTOR_IN = np.uint32(0x43B0D7E5), np.uint32(0x931E8875)
_KEY_OUT, _FACTOR_OUT = np.uint32(0x8B51F9DD), np.uint32(0x58F38DED)
_MIX_OLD, _MIX_NEW = np.uint32(0xCA01F9DD), np.uint32(0x4973F715)

_POOL_SIZE = 4
_PAIRS = tuple((source, target) for source in range(_POOL_SIZE) for target in range(_POOL_SIZE) if source != target)
_ZERO = np.uint32(0)

_GIVE_A_SEED = "Give each row its own seed as a `()` input: an integer below 2**64, or a tuple or vector of them."


@intrinsic("numpy.random.default_rng")
def default_rng(code: Emitter, seed: Value = None) -> Generator:
    if isinstance(seed, Generator):
        return seed
    if isinstance(seed, tuple) and all(map(_is_integer, seed)):
        return code.call(_from_several, tuple(map(_as_numpy_has_it, seed)))  # an array of both signs would be float64
    if _is_integer(seed):
        return code.call(_from_one, _as_numpy_has_it(seed))
    # While an output's type is being inferred, its dtype is only a guess.
    if isinstance(seed, Array) and seed.ndim == 1 and (seed.dtype.kind in "biu" or code.results):
        return code.call(_from_several, arrays.as_array(code, seed))
    raise code.outside(f"`np.random.default_rng` needs a seed in a kernel, and got {describe(seed)}", _GIVE_A_SEED)


def _is_integer(value: Value) -> bool:
    return isinstance(value, Scalar) and value.dtype.kind in "biu"


def _as_numpy_has_it(seed: Scalar) -> Scalar:
    """A uint64 plus an index is an int64 in a kernel, which half of all such seeds would make negative."""
    return Scalar(cast(seed.expr, UINT64), seed.nominal) if seed.nominal.dtype == UINT64 else seed


def _from_one(seed: Any) -> Any:
    bits = _checked(seed)
    pool, _ = _pool_of((np.uint32(bits), np.uint32(bits >> 32), _ZERO, _ZERO))
    return _generator_of(pool)


def _from_several(seeds: Any) -> Any:
    """The words of all the seeds stand in one line. The first four fill the pool, and the others are mixed into it."""
    first: tuple[Any, ...] = (_ZERO, _ZERO, _ZERO, _ZERO)
    count = 0
    for seed in seeds:
        bits = _checked(seed)
        for half in range(_words_in(bits)):
            first = tuple([_word(bits, half) if count == k else first[k] for k in (0, 1, 2, 3)])
            count += 1
    pool, key = _pool_of(first)
    count = 0
    for seed in seeds:
        bits = np.uint64(seed)
        for half in range(_words_in(bits)):
            if count >= _POOL_SIZE:
                word = _word(bits, half)
                hashes, key = _hashes((word, word, word, word), key, _FACTOR_IN)
                pool = tuple([_mix(pool[k], hashes[k]) for k in (0, 1, 2, 3)])
            count += 1
    return _generator_of(pool)


def _checked(seed: Any) -> Any:
    if seed.dtype.kind == "i":
        refuse(seed < 0, "expected a non-negative integer as the seed")
    return np.uint64(seed)


def _words_in(bits: Any) -> int:
    return 2 if bits >> 32 else 1


def _word(bits: Any, half: int) -> Any:
    return np.uint32(bits >> 32 * half)


def _hash(word: Any, key: Any, factor: Any) -> tuple[Any, Any]:
    """Also gives the next key."""
    following = np.uint32(key * factor)
    return _folded((word ^ key) * following), following


def _hashes(words: Any, key: Any, factor: Any) -> tuple[Any, Any]:
    first, key = _hash(words[0], key, factor)
    second, key = _hash(words[1], key, factor)
    third, key = _hash(words[2], key, factor)
    fourth, key = _hash(words[3], key, factor)
    return (first, second, third, fourth), key


def _mix(old: Any, new: Any) -> Any:
    return _folded(_MIX_OLD * old - _MIX_NEW * new)


def _folded(product: Any) -> Any:
    word = np.uint32(product)
    return np.uint32(word ^ word >> 16)


def _pool_of(words: Any) -> tuple[Any, Any]:
    pool, key = _hashes(words, _KEY_IN, _FACTOR_IN)
    for source, target in _PAIRS:
        hashed, key = _hash(pool[source], key, _FACTOR_IN)
        pool = (*pool[:target], _mix(pool[target], hashed), *pool[target + 1 :])
    return pool, key


def _generator_of(pool: Any) -> Any:
    start, key = _hashes(pool, _KEY_OUT, _FACTOR_OUT)
    sequence, key = _hashes(pool, key, _FACTOR_OUT)
    high, low = _halves(sequence)
    rng = new_generator()
    put(rng, step_high=high << 1 | low >> 63, step_low=low << 1 | np.uint64(1))
    high, low = _halves(start)
    moved = low + get(rng, "step_low")
    put(rng, high=high + get(rng, "step_high") + np.uint64(moved < low), low=moved)
    advance(rng)
    return rng


def _halves(words: Any) -> tuple[Any, Any]:
    return np.uint64(words[0]) | np.uint64(words[1]) << 32, np.uint64(words[2]) | np.uint64(words[3]) << 32
