"""Awkward rows whose sums are exact in any order, and ways to lay them out in memory."""

import numpy as np

from tests.support import TARGET

BINS = 12


def scatter(rng, row, *values):
    if row.size:
        row[rng.integers(row.size, size=len(values))] = values
    return row


# Each takes a row of ordinary values.
FLAVOURS = {
    "ordinary": lambda rng, row: row,
    "a few NaN": lambda rng, row: scatter(rng, row, np.nan, np.nan),
    "negative, with zeros that tie for the maximum": lambda rng, row: scatter(rng, -abs(row) - 1, 0.0, -0.0, 0.0, -0.0),
    "NaN first": lambda rng, row: np.where(np.arange(row.size) == 0, np.nan, row),
    "positive, with zeros that tie for the minimum": lambda rng, row: scatter(rng, abs(row) + 1, -0.0, 0.0, -0.0, 0.0),
    "negative zeros": lambda rng, row: np.full_like(row, -0.0),
    "mostly NaN": lambda rng, row: np.where(rng.random(row.size) < 0.9, np.nan, row),
    "infinities": lambda rng, row: scatter(rng, row, np.inf, -np.inf),
    "all NaN": lambda rng, row: np.full_like(row, np.nan),
    "rising": lambda rng, row: np.sort(row),
    "NaN last": lambda rng, row: np.where(np.arange(row.size) == row.size - 1, np.nan, row),
}
ROWS = len(FLAVOURS)


def finite(*shape, seed=0):
    """Quarters from -2 to 2. Each row also has a few larger values, in pairs, so that extremes tie far apart."""
    rng = np.random.default_rng(seed)
    values = (rng.integers(-8, 9, shape) / 4).astype(np.float32)
    for index in np.ndindex(shape[:-1]):
        scatter(rng, values[index], 2.5, -2.5, 3, 3, -3, -3)
    return values


def awkward(*shape, seed=0):
    """`finite`, with the flavours dealt out to the rows in turn."""
    rng, values, flavours = np.random.default_rng(seed), finite(*shape, seed=seed), list(FLAVOURS.values())
    for number, index in enumerate(np.ndindex(shape[:-1])):
        values[index] = flavours[(seed + number) % ROWS](rng, values[index])
    return values


def labels(*shape, seed=0, dtype=np.int64):
    return np.random.default_rng(seed).integers(BINS, size=shape).astype(dtype)


# For each order: the shape of the memory that holds an array, and the array as a view of that memory.
ORDERS = {
    "C": (lambda shape: shape, lambda memory, shape: memory),
    "F": (lambda shape: shape[::-1], lambda memory, shape: memory.T),
    "unaligned": (lambda shape: int(np.prod(shape)) + 2, lambda memory, shape: memory[1:-1].reshape(shape)),
    "reversed": (lambda shape: shape, lambda memory, shape: memory[..., ::-1]),
    "stepped": (lambda shape: (*shape[:-1], 2 * shape[-1]), lambda memory, shape: memory[..., ::2]),
}


class Placed:
    """A copy of `values` on the target under test, in one of the `ORDERS`."""

    def __init__(self, values, order):
        memory_shape, self._view = ORDERS[order]
        self._memory = np.ones(memory_shape(values.shape), values.dtype)
        self._view(self._memory, values.shape)[...] = values
        if TARGET == "cuda":
            import cupy

            self._memory = cupy.asarray(self._memory)
        self.array = self._view(self._memory, values.shape)

    def read(self):
        """The values on the host. Fails if the memory around them was written."""
        memory = to_host(self._memory).copy()
        view = self._view(memory, self.array.shape)
        values = view.copy()
        view[...] = 1
        if not (memory == 1).all():
            raise AssertionError("memory outside the array was written")
        return values


def to_host(array):
    return array.get() if hasattr(array, "get") else np.asarray(array)
