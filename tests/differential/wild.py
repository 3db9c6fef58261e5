"""The second diet: magnitudes that overflow and underflow, zeros, and NaN or infinity as the incoming state.

Nothing is negative, so nothing cancels, and results must agree with the loop's in kind and up to rounding.
The patterns are in the notation of `patterns.py`, with these meanings:

    {a} {b} {raw}   any magnitude        {gain}   a factor, mostly below one        {seed}   any incoming state
"""

import numpy as np

from tests.differential.data import scatter


def _powers(rng, reach, count):
    return 2.0 ** rng.integers(-reach, reach, count)


def _halves(row, first, second):
    return row * np.where(np.arange(row.size) < row.size // 2, first, second)


# Each takes a row of values near one, and the largest exponent of the dtype.
FLAVOURS = {
    "near one": lambda rng, row, reach: row,
    "a few of any magnitude": lambda rng, row, reach: scatter(rng, row, *_powers(rng, reach, 4)),
    "large and small in turn": lambda rng, row, reach: row * 2.0 ** (reach // 8 * (-1) ** np.arange(row.size)),
    "counting from zero": lambda rng, row, reach: np.arange(row.size, dtype=float),
    "falling, then rising": lambda rng, row, reach: _halves(row, 1 / 16, 16),
    "rising, then falling": lambda rng, row, reach: _halves(row, 16, 1 / 16),
    "one huge value, then zeros": lambda rng, row, reach: 2.0 ** (reach - 20) * (np.arange(row.size) == 0),
    "a few zeros": lambda rng, row, reach: scatter(rng, row, 0, 0),
    "all of any magnitude": lambda rng, row, reach: row * _powers(rng, reach // 2, row.size),
    "constant": lambda rng, row, reach: np.full_like(row, rng.random()),
    "an infinity and a zero": lambda rng, row, reach: scatter(rng, row, np.inf, 0),
    "a NaN": lambda rng, row, reach: scatter(rng, row, np.nan),
    "tiny": lambda rng, row, reach: row * 2.0 ** (30 - reach),
    "huge at first": lambda rng, row, reach: row * np.where(np.arange(row.size) < 20, 2.0 ** (reach // 3), 1),
    "below one": lambda rng, row, reach: rng.random(row.size),
}


def rows(*shape, seed=0, dtype="f8"):
    rng, flavours = np.random.default_rng(seed), list(FLAVOURS.values())
    values = np.exp(rng.normal(0, 0.02, shape))
    for number, index in enumerate(np.ndindex(shape[:-1])):
        values[index] = flavours[(seed + number) % len(flavours)](rng, values[index], np.finfo(dtype).maxexp - 4)
    return values.astype(dtype)


def assert_same_kind(got, expected, what):
    """The same results are NaN, infinite, zero or ordinary, and the ordinary ones are close."""
    with np.errstate(all="ignore"):
        same = (got == expected) | (got != got) & (expected != expected)
        if got.dtype.kind == "f":
            limits = np.finfo(got.dtype)
            slack = limits.eps ** (1 / 3) * abs(expected) + limits.smallest_normal
            same |= np.isfinite(expected) & (got != 0) & (expected != 0) & (abs(got - expected) <= slack)
    if not same.all():
        place = tuple(np.argwhere(~same)[0].tolist())
        example = f"at {place} {got[place]}, expected {expected[place]}"
        raise AssertionError(f"{what}: {np.sum(~same)} of {same.size} differ: {example}")


SEEDS = ["1.0", "0.0", "np.nan", "np.inf", "1e300", "1e-300", "1e30", "np.float64(x[0])", "np.float64(y[-1])"]
TERMS = [*["{one}"] * 5, "({one} * {raw})", "({one} + {raw})", "({one} * 0.5)", "({one} if {raw} > 1 else 1.0)"]
GAINS = ["0.5", "0.9", "0.01", "1.001", "(1 / (1 + w))", "{raw}", "min({raw}, 1.0)", "(1 / (1 + {raw}))"]
TESTS = ["{one} > 1", "not np.isnan({one})", "{one} != 0", "i % 5 < 2", "{j} < w", "i == w", "{one} > 1e30"]

PRODUCTS = [
    "_p = {seed} | _p *= {a} | ONE_f8[0] = _p => seed _p",
    "_p = np.float32({seed}) | _p *= np.float32({raw}) | ONE_f4[0] = _p",
    "_p = {seed} | _p = _p * {a} * {b} | ONE_f8[0] = _p => seed _p",
    "_p = {seed} | if {test}:; > _p *= {a}; else:; > _p = {b} * _p | ONE_f8[0] = _p",
    "_p = {seed} | _p /= {a} | ONE_f8[0] = _p => seed _p",
    "ONE_f4[0] = 1 | ONE_f4[0] *= {a} |",
    "_p = {seed} | _p *= {a}; ROW_f8[i] = _p | ONE_f8[0] = _p",
    "_p = np.float32(1) | ROW_f4[i] = _p; _p *= np.float32({gain}) |",
    "_p = {seed} | if {test}:; > _p = _p * {a} * {b}; ROW_f8[i] = _p |",
    "_p = 1.0; _s = 0.0 | _s += _p * {b}; _p *= {gain} | ONE_f8[0] = _s",
    "BINS_f8[:] = 1 | BINS_f8[{label}] *= {a} |",
    "ONE_f8[0] = {row}.astype(np.float64).prod()",
    "ROW_f8[:] = np.cumprod({row}.astype(np.float64))",
]

RECURRENCES = [
    "_s = {seed} | _s = {gain} * _s + {a}; ROW_f8[i] = _s |",
    "_s = {seed} | ROW_f8[i] = _s; _s = (_s + {a}) * {gain} | ONE_f8[0] = _s => seed _s",
    "_s = np.float32({seed}) | _s = np.float32({gain} * _s + {a}); ROW_f4[i] = _s |",
    "_s = {seed} | _s = _s * {gain} + {a} | ONE_f8[0] = _s => seed _s",
    "_s = {seed} | if {test}:; > _s = {a}; elif {j} > 8:; > _s = _s * {gain}; ROW_f8[i] = _s |",
    "_s = {seed} | ROW_f8[i] = _s; _s = {b} if {test} else {gain} * _s + {a} |",
    "_s = {seed} | if {test}:; > _s = 0.0; _s += {a}; ROW_f8[i] = _s | ONE_f8[0] = _s",
    "ROW_f8[:] = {seed} | if i > 0:; > ROW_f8[i] = {gain} * ROW_f8[i - 1] + {a} |",
    "_s = {seed} | _t = {gain} * _s; _s = _t + {a}; ROW_f8[i] = _t |",
    "_u = {seed}; _v = 0.0 | _t = {a} + 0.5 * _u + 0.25 * _v; _v = _u; _u = _t; ROW_f8[i] = _t |",
    "_u = {seed}; _v = {seed} | _u, _v = {gain} * _v + {a}, 0.5 * _u + 0.25 * _v | ONE_f8[0] = _u; ROW_f8[:] = _v",
    "_u = {seed}; _v = 1.0 | _u = 0.9 * _u + {a}; _v = {gain} * _v + _u; ROW_f8[i] = _v |",
    "_s = {seed} | _s = max(_s + {a}, {b}); ROW_f8[i] = _s |",
    "_s = {seed} | _s = min(_s + {a}, 1e20); if {test}:; > _s = {b} | ONE_f8[0] = _s",
    "ROW_f8[:] = {seed}; for _i in range(4, n):; > ROW_f8[_i] = 0.5 * ROW_f8[_i - 4] + x[_i]",
    "ROW_f8[:] = {seed}; for _i in range(w, n):; > ROW_f8[_i] = ROW_f8[_i - 1] * x[_i - w] + y[_i]",
    "_z = np.zeros(2) | _t = {a} + _z[0]; _z[0] = 0.5 * _t + _z[1]; _z[1] = {gain} * _t / 4; ROW_f8[i] = _t |",
    "_s = {seed}; _c = 0 | if {test}:; > _c += 1; > _s = _s * (1 - 1 / _c) + {a} / _c | ONE_f8[0] = _s",
]

SUMS = [
    "_s = {seed} | _s += {a} * {b} | ONE_f8[0] = _s => seed _s",
    "_s = {seed} | if {test}:; > _s += {a}; ROW_f8[i] = _s |",
    "_s = 0.0; _u = {seed} | _s += {a}; _u += _s; ROW_f8[i] = _u |",
    "_s = 0.0; _m = 0.0 | _s += {a}; _m = max(_m, _s / (i + 1)) | ONE_f8[0] = _m",
]

GROUPS = [
    "BINS_f8[:] = 0 | BINS_f8[{label}] += {a} |",
    "BINS_f8[:] = 0 | BINS_f8[{label}] += {a}; BINS_f8[{label} - 1] += {b} |",
    "| if 0 <= {a} < 12:; > BINS_i8[int({a})] += 1; else:; > BINS_i8[-1] += 1 |",
    "BINS_f8[:] = 0 | BINS_f8[{label}] += {a}; BINS_i4[{label}] += {test} |",
    "BINS_f8[:] = {seed} | if {test}:; > BINS_f8[{label}] += 1 |",
    "| if {test}:; > BINS_i8[{label}] = max(BINS_i8[{label}], i) |",
    "BINS_f8[:] = 1 | BINS_f8[{label}] += {a}; BINS_f8[{label} - 1] *= 0.5 |",  # no group-by
]

# The exact kinds, on data that they must not trip over, and searches beside values that are regrouped.
SEARCHES = [
    "_p = {seed} | if {a} > 1e30:; > break; _p *= {b} | ONE_f8[0] = _p",
    "_s = {seed} | _s = {gain} * _s + {a}; ROW_f8[i] = _s; if {raw} == 0:; > break |",
    "_s = 0.0 | if {a} == np.inf:; > raise ValueError(i); _s += {b} | ONE_f8[0] = _s",
    "_p = 1.0 | _p *= {a}; if _p < 1e-20:; > ONE_i8[0] = i; > break |",
    "_s = 0.0 | _s += {a}; if _s > 30:; > raise ValueError(i) | ONE_f8[0] = _s",
    "_i = 0; _p = 1.0; while _i < n and x[_i] != 0:; > _p *= x[_i]; > _i += 1; ONE_f8[0] = _p; ONE_i8[0] = _i",
    "_c = 0 | if {test}:; > ROW_f8[_c] = {a} * {b}; > _c += 1 | ONE_i8[0] = _c",
    "_at = 0 | if x[i] > x[_at]:; > _at = i | ONE_i8[0] = _at",
    "_v = {seed} | ROW_f8[i] = {a} * _v; _v = {b} |",
    "ROW_f8[:] = y; for _i in range(n - 1):; > ROW_f8[_i] = ROW_f8[_i + 1] * x[_i]",
]

# These are neither folds nor recurrences, so every bit must stay, and a difference of equal products is zero.
UNFUSED = [
    "| ROW_f8[i] = np.sqrt({raw} * {raw} - {raw} * {raw}) |",
    "| _t = {a} * {b}; ROW_f8[i] = {a} * {b} - _t |",
    "_s = 0.0 | _s += {a} * {b} - {b} * {a} | ONE_f8[0] = _s",
    "_c = 0 | _c += {a} * {a} - {a} * {a} != 0 | ONE_i8[0] = _c",
    "_s = 0.0 | _s += {a} * {a}; _s -= {a} * {a} | ONE_f8[0] = _s",
    "_s = {seed} | _s = min(_s * {a} + {b}, 1e100) | ONE_f8[0] = _s",
]

NESTS = [
    "ROW_f8[:] = {seed}; for _r in range(m):; > for _c in range(n):; >> ROW_f8[_c] += grid[_r, _c]",
    "ROW_f8[:] = {seed}; for _r in range(m):; > for _c in range(n):; >> ROW_f8[_c] *= grid[_r, _c]",
    "ROW_f8[:] = {seed}; for _r in range(m):; > for _c in range(n):; >> ROW_f8[_c] = 0.5 * ROW_f8[_c] + grid[_r, _c]",
    "GRID_f8[:] = 0; for _c in range(n):; > for _r in range(m):; >> for _q in range(m):"
    "; >>> GRID_f8[_r, _q] += np.float64(grid[_r, _c]) * grid[_q, _c]",
    "| _s = {seed}; for _j in range(min(w, i + 1)):; > _s += np.float64(y[_j]) * x[i - _j]; ROW_f8[i] = _s |",
    "| _p = {seed}; for _j in range(i, min(n, i + w)):; > _p *= x[_j]; ROW_f8[i] = _p |",
    "TURNED_f8[:] = grid.T.astype(np.float64) * {seed}",
    "_s = {seed}; for _r in range(min(n, 300)):; > for _c in range(_r):; >> _s += abs(x[_r] - y[_c]); ONE_f8[0] = _s",
    "_p = {seed}; for _r in range(min(n, 40)):; > for _c in range(_r):; >> _p *= max(x[_r], y[_c]); ONE_f8[0] = _p",
    "ROW_f8[:] = 1; for _r in range(m):; > for _c in range(n - 1):; >> ROW_f8[_c] = ROW_f8[_c + 1] * grid[_r, _c]",
]

FAMILIES = {
    "products": (PRODUCTS, 4),
    "recurrences": (RECURRENCES, 5),
    "sums": (SUMS, 1),
    "exits": (SEARCHES, 3),
    "groups": (GROUPS, 1),
    "unfused": (UNFUSED, 1),
    "nests": (NESTS, 1),
}
