"""Derives the polynomials of `gufunc.backend.elementary`, and prints the module that holds them. Needs mpmath.

    python -m tests.backend.fit_polynomials > gufunc/backend/elementary/coefficients.py
"""

import textwrap
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np

POINTS = 200
REWEIGHTINGS = 40
REFINEMENTS = 3

HEADER = '''"""Minimax polynomials by the width of the float, from the constant term up.

`python -m tests.backend.fit_polynomials` writes this file. Each error is the polynomial's share of the function's
relative error, in units of 2**-24 and 2**-53.
"""

# fmt: off'''


class Fit(NamedTuple):
    meaning: str
    target: Callable
    weight: Callable  # turns an error of the polynomial into a relative one of the function
    interval: tuple
    terms: dict


def fits():
    half_ln2, quarter_pi = mp.log(2) / 2 * 1.001, mp.pi / 4 * 1.01

    def of_root(function):
        return lambda z: function(mp.sqrt(z))

    return {
        "EXP": Fit(
            "exp(r) = 1 + r + r**2 * P(r), for |r| <= log(2) / 2",
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: abs(r**2 / mp.expm1(r)),
            (-half_ln2, half_ln2),
            {32: 5, 64: 10},
        ),
        "LOG": Fit(
            "2 * atanh(s) = 2 * s + s**3 * P(s**2), for |s| <= 1 / 5",
            of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3),
            lambda z: z / 2,
            (0, 0.04),
            {32: 3, 64: 8},
        ),
        "SIN": Fit(
            "sin(r) = r + r**3 * P(r**2), for |r| <= pi / 4",
            of_root(lambda r: (mp.sin(r) - r) / r**3),
            of_root(lambda r: r**3 / mp.sin(r)),
            (0, quarter_pi**2),
            {32: 3, 64: 6},
        ),
        "COS": Fit(
            "cos(r) = 1 + r**2 * P(r**2), for |r| <= pi / 4",
            of_root(lambda r: (mp.cos(r) - 1) / r**2),
            of_root(lambda r: r**2 / mp.cos(r)),
            (0, quarter_pi**2),
            {32: 4, 64: 7},
        ),
        "TANH": Fit(
            "tanh(x) = x + x**3 * P(x**2), for |x| <= 5 / 8",
            of_root(lambda x: (mp.tanh(x) - x) / x**3),
            of_root(lambda x: x**3 / mp.tanh(x)),
            (0, 0.625**2),
            {32: 5, 64: 11},
        ),
        "ERF": Fit(
            "erf(x) = x + x * P(x**2), for |x| <= 1",
            of_root(lambda x: mp.erf(x) / x - 1),
            of_root(lambda x: x / mp.erf(x)),
            (0, 1),
            {32: 7, 64: 12},
        ),
        "ERFC": Fit(
            "erf(x) = 1 - exp(P(x - 1)), for 1 <= x <= 6",
            lambda t: mp.log(mp.erfc(1 + t)),
            lambda t: mp.erfc(1 + t) / mp.erf(1 + t),
            (0, 5),
            {32: 7, 64: 20},
        ),
    }


def minimax(basis, values):
    """The combination of the columns that is nearest to `values` in the largest error, by Lawson's reweighting."""
    q, r = np.linalg.qr(basis)
    emphasis = np.ones(len(values))
    for _ in range(REWEIGHTINGS):
        found = np.linalg.solve(q.T * emphasis @ q, q.T * emphasis @ values)
        errors = abs(values - q @ found)
        emphasis *= errors / errors.max()
        emphasis = emphasis / emphasis.max() + 1e-9
    return np.linalg.solve(r, found)


def coefficients(fit, bits):
    """Floats of this width, and the largest weighted error that they leave.

    They are rounded in turn, and those that remain are fitted again to absorb each rounding. A fit in float64 only
    corrects the coefficients: its residual is computed exactly.
    """
    low, high = fit.interval
    points = np.array([low + (high - low) * (1 - mp.cospi(mp.mpf(k + 0.5) / POINTS)) / 2 for k in range(POINTS)])
    weights = np.array([fit.weight(x) for x in points])
    basis = np.array([weights * points**power for power in range(fit.terms[bits])]).T
    residual = weights * [fit.target(x) for x in points]
    exact, rounded = np.array([mp.mpf(0)] * fit.terms[bits]), []
    for power in range(fit.terms[bits]):
        for _ in range(REFINEMENTS if power == 0 else 1):
            correction = minimax(basis[:, power:].astype(float), residual.astype(float))
            exact[power:] += correction
            residual = residual - basis[:, power:] @ correction
        rounded.append(np.dtype(f"float{bits}").type(float(exact[power])))
        residual = residual + basis[:, power] * (exact[power] - float(rounded[-1]))
    return rounded, abs(residual).max()


def main():
    mp.mp.dps = 40
    print(HEADER)
    for name, fit in fits().items():
        print(f"\n# {fit.meaning}\n{name} = {{")
        for bits, precision in (32, 24), (64, 53):
            rounded, error = coefficients(fit, bits)
            numbers = textwrap.indent(textwrap.fill(", ".join(map(str, rounded)) + ",", 112), 8 * " ")
            print(f"    {bits}: (  # error {float(error) * 2**precision:.2f}\n{numbers}\n    ),")
        print("}")


if __name__ == "__main__":
    main()
