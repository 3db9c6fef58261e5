"""Random numbers in compiled kernels. tests/frontend/test_random.py compares every method with NumPy's."""

import unittest
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import gufunc
from gufunc.calls import pieces
from gufunc.errors import CompileError
from tests.support import TARGET, build, cpu_only, cuda_only

if TARGET == "cuda":
    import cupy

SEEDS = np.r_[np.arange(50, dtype="u8"), np.random.default_rng(0).integers(2**32, 2**64, 50, "u8")]


def claim(rng, size):
    return rng.poisson(size) + rng.binomial(int(40 * size), 0.4)


def sample(seed, size, counts, amounts):
    rng = np.random.default_rng(seed)
    for i in range(len(counts)):
        counts[i] = claim(rng, size)
        amounts[i] = rng.gamma(size)
    rng.shuffle(counts)


class Generators(unittest.TestCase):
    def test_rows_get_numpys_numbers(self):
        f, sizes = build(sample, "void(u8, f8, i8[:], f8[:])", "(),()->(n),(n)"), np.resize([0.4, 1, 3, 60], 100)
        counts, amounts = f(SEEDS, sizes, sizes={"n": 200})
        expected = np.zeros_like(counts), np.zeros_like(amounts)
        for row in zip(SEEDS, sizes, *expected):
            sample(*row)
        assert_array_equal(counts, expected[0])
        assert_allclose(amounts, expected[1], 1e-13)

    @cpu_only
    def test_explain_gives_every_thread_a_share_and_says_why_a_row_is_serial(self):
        with mock.patch.dict("os.environ", GUFUNC_NUM_THREADS="3"):
            text = build(sample, None, "(),()->(n),(n)").explain(SEEDS, 2.0, sizes={"n": 200}, source=False)
        self.assertIn("on 3 threads", text)
        self.assertIn("each random draw follows from the one before", text)


def noise(a, out):
    for i in range(len(a)):
        out[i] = a[i] + np.random.normal()
    out[0], out[1] = np.random.rand(), np.random.randint(10)


def reseeded(seed):
    np.random.seed(seed)
    return np.random.random()


class GlobalGenerator(unittest.TestCase):
    noise = staticmethod(build(noise, None, "(n)->(n)"))

    @cpu_only
    def test_the_cpu_leaves_it_to_numba_and_explain_points_to_default_rng(self):
        text = self.noise.explain(np.zeros((100, 4)), source=False)
        self.assertIn("np.random.default_rng(seed)", text)
        self.assertIn("on 1 thread", text)

    @cpu_only
    def test_what_numba_lacks_is_refused_on_the_cpu(self):
        halves = build(noise, None, "(n)->(n)")
        with self.assertRaisesRegex(CompileError, "(?s)default_rng.*no float16"):
            halves(np.zeros((2, 4), "f2"))

    @cpu_only
    def test_a_fused_function_draws_anew_at_each_call(self):
        row = np.zeros(3)
        self.assertTrue(gufunc.fuse(lambda a: self.noise(a) - self.noise(a))(row)[2])
        on_numbers = gufunc.fuse(lambda a: a + self.noise([0.0, 0.0, 0.0]))
        self.assertNotEqual(on_numbers(row)[2], on_numbers(row)[2])

    @cuda_only
    def test_moments_and_correlations(self):
        np.random.seed(1)
        first, second = (self.noise(np.zeros((20_000, 4))) for _ in range(2))
        limit = 4.5 / np.sqrt(len(first))  # standard errors
        standard = (first - [0.5, 4.5, 0, 0]) / np.sqrt([1 / 12, 99 / 12, 1, 1])
        assert_allclose(standard.mean(0), 0, atol=limit)
        assert_allclose((standard**2).mean(0), 1, atol=limit * np.sqrt(2))
        assert_allclose((standard**4).mean(0)[2:], 3, atol=limit * np.sqrt(96))
        neighbours = np.c_[first[:-2], first[1:-1], first[2:], second[:-2], second[1:-1]]
        assert_allclose(np.corrcoef(neighbours.T), np.eye(20), atol=limit)

    @cuda_only
    def test_a_seed_on_the_host_fixes_the_numbers_however_the_rows_are_run(self):
        def seeded(x, **keywords):
            np.random.seed(7)
            return self.noise(x, **keywords)

        x = np.zeros((10, 30, 4))
        expected = seeded(x)
        self.assertEqual(len(np.unique(expected[..., 2:])), 600)
        assert_array_equal(seeded(x, schedule=self.noise._schedules(x)[-1]), expected)
        assert_array_equal(seeded(np.asfortranarray(x)), expected)
        with mock.patch.object(pieces, "PIECE_BYTES", 4000):
            assert_array_equal(seeded(np.zeros((300, 4))), expected.reshape(300, 4))

    @cuda_only
    def test_a_seed_in_the_kernel_restarts_the_rows_generator(self):
        first, second, third = gufunc.vectorize(target=TARGET)(reseeded)([1, 2, 1])
        self.assertTrue(first == third != second)

    @cuda_only
    def test_a_graph_would_repeat_the_draws_and_is_refused(self):
        x = cupy.zeros((20_000, 4))
        self.noise(x)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            with self.assertRaisesRegex(RuntimeError, "every replay would repeat"):
                self.noise(x)
            stream.end_capture()
