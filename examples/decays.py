"""Fit a decay to each of 10,000 noisy series, by Gauss-Newton steps on a Jacobian that `jvp` derives from the loop."""

import math

import numpy as np

from gufunc import guvectorize


@guvectorize("(n),(p)->(n)")
def decay(times, parameters, out):
    height, lifetime, background = parameters
    for i in range(len(times)):
        out[i] = height * math.exp(-times[i] / lifetime) + background


@guvectorize("(p,n),(n)->(p)")
def best_step(jacobian, residuals, out):
    out[:] = np.linalg.solve(jacobian @ jacobian.T, jacobian @ residuals)


def main(to_device=np.asarray, to_host=np.asarray):
    """Pass `cupy.asarray` and `cupy.asnumpy` to keep the work on a GPU."""
    rng = np.random.default_rng(0)
    times = np.linspace(0, 10, 40)
    truth = rng.uniform([1, 1, 0], [3, 2.5, 0.5], (10_000, 3))
    series = decay(times, truth) + rng.normal(0, 0.02, (len(truth), len(times)))
    guess = np.c_[series[:, 0], np.full(len(series), 1.5), series[:, -1]]

    # The times stay still, and each parameter moves in turn: broadcasting gives the whole Jacobian in one call.
    t, y, parameters, still, each_in_turn = map(to_device, (times, series, guess, 0 * times, np.eye(3)))
    for _ in range(8):
        jacobian = decay.jvp(t, parameters[:, None], still, each_in_turn)
        parameters += best_step(jacobian, y - decay(t, parameters))

    # At a least-squares fit, the residuals are orthogonal to the Jacobian, which is written out by hand here.
    height, lifetime, background = to_host(parameters).T[..., None]
    falling = np.exp(-times / lifetime)
    residuals = series - height * falling - background
    for column in falling, height * times / lifetime**2 * falling, 1:
        np.testing.assert_allclose((residuals * column).sum(-1), 0, atol=1e-8)
    error = np.median(abs(lifetime[:, 0] / truth[:, 1] - 1))
    print(f"{len(series):,} fits find the lifetime to {error:.1%} (median); matches NumPy.")


if __name__ == "__main__":
    main()
