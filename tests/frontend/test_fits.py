"""Factorizations of matrices that are deficient, badly scaled or not finite, and counts on the target."""

import unittest

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gufunc.errors import OutsideLanguage
from tests.frontend.comparison import lowered, outcome
from tests.support import build, cpu_only

RNG = np.random.default_rng(0)
PLAIN = RNG.normal(size=(4, 3))
HARD = {
    "zero": np.zeros((3, 2)),
    "rank one": np.outer([1.0, 2, 3, 4], [1, -1, 2]),
    "a zero row": np.array([[1.0, 2, 3], [0, 0, 0], [4, 5, 7]]),
    "wide": PLAIN.T,
    "huge": PLAIN * 1e300,
    "tiny": PLAIN * 1e-300,
    "graded": PLAIN * [1, 1e-6, 1e-12],
}


def runner(text):
    kernel = lowered(text, {"m": PLAIN})
    return lambda m: outcome(kernel, [m.copy()])


@cpu_only
class HardMatrices(unittest.TestCase):
    def test_singular_vectors_are_complete_and_orthonormal(self):
        run = runner("np.linalg.svd(m)")
        for name, m in HARD.items():
            with self.subTest(name):
                u, s, vh = run(m).results
                error = 1e-14 * s[0]
                assert_allclose(s, np.linalg.svd(m, compute_uv=False), 0, error)
                assert_allclose((u[:, : len(s)] * s) @ vh[: len(s)], m, 0, error)
                for vectors in u, vh:
                    assert_allclose(vectors @ vectors.T, np.eye(len(vectors)), 0, 1e-14)
        self.assertIsInstance(run(PLAIN * [1, np.nan, 1]).error, np.linalg.LinAlgError)
        self.assertTrue(np.isnan(run(PLAIN * [1, np.inf, 1]).results[1]).all())

    def test_least_squares_gives_the_solution_of_least_norm(self):
        run = runner("np.linalg.lstsq(m, np.arange(len(m)) + 1.0)")
        for name, m in HARD.items():
            with self.subTest(name):
                for got, want in zip(run(m).results, np.linalg.lstsq(m, np.arange(len(m)) + 1.0), strict=True):
                    self.assertEqual(got.shape, want.shape)
                    assert_allclose(got, want, 0, 1e-9 * np.abs(want).max(initial=0))
        for value in np.nan, np.inf:
            self.assertIsInstance(run(PLAIN * [1, value, 1]).error, np.linalg.LinAlgError)

    def test_least_squares_overflows_only_if_its_solution_does(self):
        m = np.array([[1.0, 1], [1, 1 + 2.0**-40]]) * 2.0**1000
        (x,) = runner("np.linalg.lstsq(m, np.array([0, 2.0**1000]))[0]")(m).results
        assert_allclose(x, [-(2.0**40), 2.0**40], 1e-2)

    def test_q_is_orthogonal_where_a_low_rank_leaves_subnormal_numbers(self):
        m = np.ones((4, 4)) * 1e-300
        q, r = runner("np.linalg.qr(m)")(m).results
        assert_allclose(q.T @ q, np.eye(4), 0, 1e-14)
        assert_allclose(q @ r, m, 1e-14)

    def test_eigenvalues_that_repeat_or_are_extreme(self):
        run = runner("np.linalg.eigh(m)")
        for m in np.ones((4, 4)), np.eye(3)[::-1], PLAIN @ PLAIN.T * 1e300, PLAIN @ PLAIN.T * 1e-300:
            values, vectors = run(m).results
            error = 1e-14 * abs(values).max()
            assert_allclose(values, np.linalg.eigvalsh(m), 0, error)
            assert_allclose((vectors * values) @ vectors.T, m, 0, error)

    def test_what_is_not_supported_is_refused(self):
        texts = "np.linalg.svd(m, hermitian=True)", "np.linalg.pinv(m, None, True)", "np.linalg.qr(m, 'raw')"
        for text in *texts, "np.linalg.eigh(m[None])", "np.histogram(m, 'auto')", "np.bincount(m[0])":
            with self.subTest(text), self.assertRaises(OutsideLanguage):
                lowered(text, {"m": PLAIN})


@cpu_only
class Histograms(unittest.TestCase):
    def test_a_range_whose_edges_would_overflow_is_an_error(self):
        for dtype, limits in ("f8", "-1e308 * i, 1e308"), ("f4", "0, 1e300 * i"), ("f2", "-1e5 * i, 0"):
            row = {"a": np.zeros(2, dtype), "i": np.array(1)}
            with self.subTest(dtype):
                error = outcome(lowered(f"np.histogram(a, 4, ({limits}))", row), [*row.values()]).error
                self.assertIsInstance(error, ValueError)


class OnTheTarget(unittest.TestCase):
    def test_values_on_the_edges_of_bins(self):
        def kernel(a, edges, even, given, labelled):
            even[:] = np.histogram(a, 10, (0, 1))[0]
            given[:] = np.histogram(a, edges)[0]
            labelled[:] = np.bincount(np.where(a < 2, a * 4000, 0).astype(np.int64), minlength=4001)[:4001:2000]

        edges = np.linspace(0, 1, 11).astype(np.float32)
        values = np.concatenate([edges, np.nextafter(edges, 2), np.nextafter(edges, -1), [np.nan, np.inf]], dtype="f4")
        rows = RNG.choice(values, (5, 300))
        got = build(kernel, None, "(n),(m)->(10),(m-1),(3)")(rows, edges)
        for row, *counts in zip(rows, *got):
            wanted = [np.empty_like(each) for each in counts]
            kernel(row, edges, *wanted)
            assert_array_equal(np.concatenate(counts), np.concatenate(wanted))
