"""Price a book of Asian options by simulation. Each row has a seed of its own, and gets NumPy's numbers for it."""

import math

import numpy as np

from gufunc import guvectorize

RATE, MONTHS = 0.03, 12


def average_price(rng, spot, volatility):
    """Over one year of geometric Brownian motion."""
    drift, shock = (RATE - volatility**2 / 2) / MONTHS, volatility / math.sqrt(MONTHS)
    price, total = spot, 0.0
    for _ in range(MONTHS):
        price *= math.exp(drift + shock * rng.standard_normal())
        total += price
    return total / MONTHS


def simulate(spot, strike, volatility, paths, seed):
    rng = np.random.default_rng(seed)
    payoff = 0.0
    for _ in range(paths):
        payoff += max(average_price(rng, spot, volatility) - strike, 0.0)
    return math.exp(-RATE) * payoff / paths


SIGNATURE, LAYOUT = "void(float64, float64, float64, int64, uint64, float64[:])", "(),(),(),(),()->()"
asian_call = guvectorize([SIGNATURE], LAYOUT)(simulate)


def book(count):
    """Spots, strikes and volatilities, and a seed for each option."""
    seeds = np.random.SeedSequence(2024).generate_state(count, np.uint64)
    return np.full(count, 100.0), np.linspace(80, 120, count), np.resize([0.1, 0.2, 0.3], count), seeds


def main(to_device=np.asarray, to_host=np.asarray):
    """Pass `cupy.asarray` and `cupy.asnumpy` to keep the work on a GPU."""
    *terms, seeds = book(256)
    paths = 200

    prices = to_host(asian_call(*map(to_device, terms), paths, to_device(seeds)))

    for row in range(0, len(seeds), 32):  # the kernel is plain Python too
        np.testing.assert_allclose(prices[row], simulate(*(each[row] for each in terms), paths, seeds[row]), 1e-12)
    print(f"{len(seeds)} options of {paths} paths each are worth {prices.sum():,.2f} in all; matches NumPy.")


if __name__ == "__main__":
    main()
