"""Fit a parabola to each of many short, weighted series, by the normal equations."""

import numpy as np

from gufunc import guvectorize


@guvectorize(["void(float64[:], float64[:], float64[:], float64[:], float64[:])"], "(n),(n),(n)->(3),()")
def fit_parabola(x, y, sigma, coefficients, chi_squared):
    normal, right = np.zeros((3, 3)), np.zeros(3)
    for i in range(len(x)):
        basis = np.array([x[i] ** 2, x[i], 1.0]) / sigma[i]
        for row in range(3):
            normal[row] += basis[row] * basis
        right += basis * (y[i] / sigma[i])
    coefficients[:] = np.linalg.solve(normal, right)
    a, b, c = coefficients
    chi_squared[0] = (((a * x**2 + b * x + c - y) / sigma) ** 2).sum()


def main(to_device=np.asarray, to_host=np.asarray):
    """Pass `cupy.asarray` and `cupy.asnumpy` to keep the work on a GPU."""
    rng = np.random.default_rng(0)
    x = np.linspace(-1, 1, 24)  # one vector, broadcast over all series
    sigma = rng.uniform(0.05, 0.2, (5000, len(x)))
    y = rng.normal(size=(len(sigma), 3)) @ np.vander(x, 3).T + rng.normal(0, sigma)

    coefficients, chi_squared = map(to_host, fit_parabola(*map(to_device, (x, y, sigma))))

    expected = [np.polyfit(x, values, 2, w=1 / errors, full=True)[:2] for values, errors in zip(y, sigma)]
    np.testing.assert_allclose(np.c_[coefficients, chi_squared], [np.concatenate(fit) for fit in expected], atol=1e-8)
    print(f"{len(y):,} fits have a mean reduced chi-squared of {chi_squared.mean() / (len(x) - 3):.2f}; matches NumPy.")


if __name__ == "__main__":
    main()
