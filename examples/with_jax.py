"""Fit the rate of an exponential smoother by gradient descent, with a gufunc under `jax.jit` and `jax.grad`."""

import jax
import numpy as np

from gufunc import guvectorize


@guvectorize("(n),()->(n)")
def smooth(series, rate, out):
    level = 0.0
    for i in range(len(series)):
        level += rate * (series[i] - level)
        out[i] = level


def main():
    series = np.random.default_rng(0).standard_normal((64, 200)).astype(np.float32)
    wanted = smooth(series, 0.3)

    @jax.jit
    def step(rate):
        return rate - 0.5 * jax.grad(lambda rate: ((smooth(series, rate) - wanted) ** 2).mean())(rate)

    rate = np.float32(0.8)
    for _ in range(30):
        rate = step(rate)
    np.testing.assert_allclose(rate, 0.3, rtol=1e-3)
    print(f"JAX found the rate {rate:.3f}, which matches the true one.")


if __name__ == "__main__":
    main()
