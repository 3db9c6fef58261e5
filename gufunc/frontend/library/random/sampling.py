"""Shuffles, and samples from a population."""

from __future__ import annotations

from typing import Any

import numpy as np

from gufunc.frontend.library.axes import lines, normalized
from gufunc.frontend.library.checks import require_equal, unsupported
from gufunc.frontend.library.derivatives import unvaried
from gufunc.frontend.library.random.bits import next_fraction
from gufunc.frontend.library.random.integers import masked_up_to, up_to
from gufunc.frontend.library.random.methods import draws, method, refuse

# NumPy takes distinct indices from the end of a shuffle if the population exceeds this, and the sample a share of it.
_LARGE_POPULATION = 10_000
_SHUFFLED_SHARE, _UNSHUFFLED_SHARE = 50, 20

_FREE = -1  # a slot of a hash table


@method
def shuffle(rng: Any, x: Any, axis: int = 0) -> None:
    """Fisher and Yates's."""
    if np.ndim(x) == 0:
        unsupported("`shuffle` takes an array")
    length = np.shape(x)[normalized(axis, np.asarray(x))] if np.ndim(x) == 1 or np.size(x) else 0
    for i in range(length - 1, 0, -1):
        j = masked_up_to(rng, i)
        if np.ndim(x) == 1:
            x[i], x[j] = x[j], x[i]
        else:
            for line in lines(x, axis):
                line[i], line[j] = line[j], line[i]


@method
def permutation(rng: Any, x: Any, axis: int = 0) -> Any:
    if np.ndim(x) > 1:
        return np.take(x, permutation(rng, np.shape(x)[axis]), axis)
    result = np.arange(_count(x)) if np.ndim(x) == 0 else np.array(x)
    shuffle(rng, result, 0 if np.ndim(x) == 0 else axis)
    return result


def _count(x: Any) -> Any:
    if np.asarray(x).dtype.kind not in "iu":
        unsupported("a population must be an array or an integer")
    return np.int64(x)


@method
def choice(
    rng: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, shuffle: bool = True
) -> Any:
    population = _count(a) if np.ndim(a) == 0 else np.shape(a)[normalized(axis, np.asarray(a))]
    count = 1 if size is None else np.broadcast_to(0, size).size
    refuse(population <= 0 and count > 0, "the population cannot be empty unless no samples are taken")
    weights = None if p is None else _weights(np.asarray(p), population)
    if replace and p is None:
        picked = draws(_any_index, rng, size, population)
    elif replace:
        totals = _running_shares(weights)
        picked = draws(lambda rng: _weighted_index(rng, totals), rng, size)
    else:
        refuse(count > population, "Cannot take a larger sample than population when replace is False")
        found = _distinct(rng, population, count, shuffle) if p is None else _distinct_weighted(rng, weights, count)
        picked = int(found[0]) if size is None else found.reshape(size)
    if np.ndim(a) == 0:
        return picked
    taken = np.take(np.asarray(a), picked, axis)
    return taken.copy()


def _any_index(rng: Any, population: int) -> Any:
    return np.int64(up_to(rng, np.uint64(population - 1)))


def _weights(p: Any, population: int) -> Any:
    if p.ndim != 1:
        unsupported("`p` must be a vector")
    require_equal(len(p), population, "p and the population must have the same size")
    precision = np.finfo(p.dtype if p.dtype.kind == "f" else np.float64).eps
    weights = unvaried(p.astype(np.float64))
    total = weights.sum()
    refuse(np.isnan(total), "Probabilities contain NaN")
    refuse(weights < 0, "Probabilities are not non-negative")
    refuse(abs(total - 1) > np.sqrt(np.float64(precision)), "Probabilities do not sum to 1")
    return weights


def _running_shares(weights: Any) -> Any:
    """They end at exactly 1, which every fraction lies below."""
    totals = np.cumsum(weights)
    totals /= totals[len(totals) - 1]
    return totals


def _weighted_index(rng: Any, totals: Any) -> Any:
    return np.searchsorted(totals, next_fraction(rng), "right")


def _distinct_weighted(rng: Any, weights: Any, count: int) -> Any:
    """Draws as many as are missing, keeps the new ones, and takes away their weights for the next round."""
    refuse(np.count_nonzero(weights) < count, "Fewer non-zero entries in p than size")
    left, found, filled = weights.copy(), np.empty(count, np.int64), 0
    while filled < count:
        totals = _running_shares(left)
        for _ in range(count - filled):
            index = _weighted_index(rng, totals)
            if left[index] > 0:
                left[index] = 0
                found[filled] = index
                filled += 1
    return found


def _distinct(rng: Any, population: int, count: int, shuffled: bool) -> Any:
    """A hash table keeps the memory in proportion to the sample, however large the population is."""
    found, keys = np.empty(count, np.int64), np.full(2 * count + 1, _FREE)
    share = _SHUFFLED_SHARE if shuffled else _UNSHUFFLED_SHARE
    if population > _LARGE_POPULATION and count > population // share:
        _end_of_a_shuffle(rng, population, found, keys)
    else:
        _floyd(rng, population, found, keys)
        for i in range(count - 1 if shuffled else 0, 0, -1):
            j = _any_index(rng, i + 1)
            found[i], found[j] = found[j], found[i]
    return found


def _floyd(rng: Any, population: int, found: Any, keys: Any) -> None:
    """The range grows by one for each sample, and its new index stands in for a sample that was drawn before."""
    for k in range(len(found)):
        newest = population - len(found) + k
        index = _any_index(rng, newest + 1)
        found[k] = index if keys[_slot(keys, index)] == _FREE else newest
        keys[_slot(keys, found[k])] = found[k]


def _end_of_a_shuffle(rng: Any, population: int, found: Any, keys: Any) -> None:
    """The table holds the places of `arange(population)` that the swaps have changed."""
    moved = np.empty(len(keys), np.int64)
    for k in range(len(found) - 1, -1, -1):
        last = population - len(found) + k
        other = _any_index(rng, last + 1)
        last_slot, other_slot = _slot(keys, last), _slot(keys, other)
        found[k] = other if keys[other_slot] == _FREE else moved[other_slot]
        moved[other_slot] = last if keys[last_slot] == _FREE else moved[last_slot]
        keys[other_slot] = other


def _slot(keys: Any, key: int) -> int:
    """Where `key` is, or else where it would go."""
    slot = key % len(keys)
    while keys[slot] != _FREE and keys[slot] != key:
        slot = slot + 1 if slot + 1 < len(keys) else 0
    return slot
