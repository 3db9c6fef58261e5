"""Seeded values for the operands that the library's comparison with NumPy can name."""

import functools
import itertools

import numpy as np

# The core dimensions of each operand, and its dtype unless it has the one under test.
OPERANDS = {
    "a": ("n", None),
    "b": ("n", None),
    "c": ("k", None),
    "m": ("rn", None),
    "w": ("rn", None),
    "s": ("nn", None),
    "t": ("krn", None),
    "x": ("", None),
    "y": ("", None),
    "f": ("n", "float64"),
    "h": ("n", "float32"),
    "j": ("k", "int64"),
    "u": ("n", "uint8"),
    "i": ("", "int64"),
}


def limits(dtype):
    """The values at which something happens."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return np.array([info.max, info.max - 1, 0, 1, 2, 3, 9, 100] + [info.min, -1, -7] * (info.min < 0), dtype)
    info, nan, inf = np.finfo(dtype), np.nan, np.inf
    if dtype.kind == "f":
        return np.array([nan, inf, -inf, 0, -0.0, 1, -1, 0.3, -2.5, 3, info.max, -info.max / 3, info.tiny / 4], dtype)
    parts = (0, 0), (1, 0), (2, 0), (-2.5, 0), (0, 1), (0.3, -1.5), (nan, 0), (1, nan), (inf, 1), (1, -inf)
    return np.array([complex(*each) for each in (*parts, (info.max / 4, info.max / 8), (info.tiny, -info.tiny))], dtype)


def _ties(rng, shape, dtype):
    if dtype.kind in "biu":
        return rng.integers(-3 * (dtype.kind == "i"), 2 if dtype.kind == "b" else 6, shape)
    return rng.integers(-6, 7, shape) / 2


def _positive(rng, shape, dtype):
    return rng.integers(1, 100, shape) if dtype.kind in "biu" else rng.uniform(0.1, 2, shape)


def _with(*special):
    def draw(rng, shape, dtype):
        if dtype.kind in "biu":
            return rng.choice(limits(dtype), shape)
        return np.where(rng.random(shape) < 0.35, rng.choice(special, shape), _ties(rng, shape, dtype))

    return draw


def _scaled(*powers):
    """Magnitudes that are these powers of the largest number."""

    def draw(rng, shape, dtype):
        if dtype.kind in "biu":
            return rng.choice(limits(dtype), shape)
        return rng.uniform(0.1, 1, shape) * float(np.finfo(dtype).max) ** rng.choice(powers, shape)

    return draw


def _missing(rng, shape, dtype):
    return np.full(shape, 0 if dtype.kind in "biu" else np.nan)


# Each has a way to draw values, the lengths n, k and r, and the value of `i`.
DIETS = {
    "ties": (_ties, (6, 3, 2), 2),
    "positive": (_positive, (5, 2, 3), 1),
    "short": (_positive, (3, 4, 2), -1),
    "nan": (_with(np.nan), (4, 2, 3), -2),
    "infinite": (_with(np.inf, -np.inf, -0.0), (5, 3, 2), 3),
    "huge": (_scaled(1, 0.7), (3, 2, 2), 7),
    "tiny": (_scaled(-1, -0.7), (3, 2, 2), -7),
    "both": (_scaled(0.7, -0.7), (4, 2, 2), 4),
    "all missing": (_missing, (2, 2, 2), 0),
    "single": (_positive, (1, 1, 1), 0),
    "empty": (_ties, (0, 2, 2), 0),
    "all empty": (_ties, (0, 0, 0), 1),
}


@functools.cache
def rows(dtype, seed=0):
    """For each diet, a value for every operand."""
    rng, result = np.random.default_rng(seed), {}
    for diet, (draw, lengths, number) in DIETS.items():
        sizes, row = dict(zip("nkr", lengths)), {}
        for name, (core, fixed) in OPERANDS.items():
            shape, its = [sizes[each] for each in core], np.dtype(fixed or dtype)
            row[name] = np.array(draw(rng, shape, its)).astype(its)
            if its.kind == "c":
                row[name].imag = draw(rng, shape, its)
        indices = rng.integers(-sizes["n"], sizes["n"] + (diet == "huge" or not sizes["n"]), sizes["k"])
        result[diet] = {**row, "i": np.array(number), "j": indices}
    return result


def elements(dtype, names):
    """One long row, in which `a` and `b` run through every pair of limits."""
    values = limits(dtype)
    a, b = (np.repeat(values, len(values)), np.tile(values, len(values))) if "b" in names else (values, values)
    others = {name: np.resize(limits(np.dtype(OPERANDS[name][1])), len(a)) for name in "fhu"}
    return {"limits": {**rows(dtype)["ties"], "a": a, "b": b, **others}}


def numbers(dtype, names):
    """A row for each limit of `x`, or each pair of `x` and `y`."""
    pairs = itertools.product(limits(dtype), limits(dtype)[: None if "y" in names else 1])
    return {f"{x}, {y}": {"x": np.array(x), "y": np.array(y), "i": np.array(2)} for x, y in pairs}
