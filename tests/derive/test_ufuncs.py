"""`f.vjp` and `f.jvp` as ufuncs, compiled for the target."""

import math
import pickle
import unittest

import numpy as np

from gufunc import guvectorize, vectorize
from tests.support import TARGET, build, cpu_only

RNG = np.random.default_rng(0)
X, T = RNG.normal(size=(2, 3, 5))
close = np.testing.assert_allclose


def scaled_squares(a, scale, out):
    for x in a:
        out[0] += scale * x * x


SQUARES = build(scaled_squares, None, "(n),()->()")


class Calls(unittest.TestCase):
    def test_shared_operands_broadcast_and_get_a_cotangent_for_each_row(self):
        d_a, d_scale = SQUARES.vjp(X, 2.0, np.zeros(3), T[:, 0])
        close(d_a, 4 * X * T[:, :1])
        close(d_scale, (X * X).sum(1) * T[:, 0])
        close(SQUARES.jvp(X, 2.0, T[0], 1.0), (4 * X * T[0] + X * X).sum(1))

    @cpu_only
    def test_axis(self):
        close(SQUARES.jvp(X, 2.0, T, 0.0, axis=0), (4 * X * T).sum(0))
        close(SQUARES.vjp(X, 2.0, np.zeros(5), T[0], axis=0)[0], 4 * X * T[0])

    def test_outputs_are_overwritten_even_where_they_are_inputs(self):
        a, d_scale = X.copy(), np.full(3, np.nan)
        SQUARES.vjp(a, 2.0, np.zeros(3), T[:, 0], out=(a, d_scale))
        close(a, 4 * X * T[:, :1])
        close(d_scale, (X * X).sum(1) * T[:, 0])

    @cpu_only
    def test_the_inputs_alone_choose_the_types(self):
        d_a, d_scale = SQUARES.vjp(X.astype("f4"), np.int8(2), np.zeros(3), np.ones(3))
        self.assertEqual((d_a.dtype, d_scale.dtype, d_scale.tolist()), ("f4", "i1", [0, 0, 0]))
        close(d_a, 4 * X, 1e-6)

    @cpu_only
    def test_empty_rows_and_no_rows(self):
        self.assertEqual(SQUARES.vjp(X[:, :0], 2.0, np.zeros(3), np.ones(3))[1].tolist(), [0, 0, 0])
        self.assertEqual(SQUARES.jvp(X[:0], 2.0, T[:0], 1.0).shape, (0,))

    def test_derivatives_explain_check_and_pickle(self):
        reverse = X, 2.0, np.zeros(3), T[:, 0]
        second = *reverse, T, 0.0, np.zeros(3), np.zeros(3)
        close(SQUARES.vjp.jvp(*second)[0], 4 * T * T[:, :1])
        for ufunc, arguments in (SQUARES.jvp, (X, 2.0, T, 1.0)), (SQUARES.vjp, reverse), (SQUARES.vjp.jvp, second):
            with self.subTest(ufunc.__name__):
                self.assertIn("for x in a:", ufunc.explain(*arguments))
                self.assertIn("3 rows", str(ufunc.check(*arguments)))
                copy = pickle.loads(pickle.dumps(ufunc))
                self.assertEqual((copy.__name__, copy.signature), (ufunc.__name__, ufunc.signature))
                np.testing.assert_equal(copy(*arguments), ufunc(*arguments))

    def test_an_elementwise_ufunc(self):
        softplus = vectorize(target=TARGET)(lambda x, k: np.logaddexp(0.0, k * x))
        d_x, d_k = softplus.vjp(X * 0, 3.0, X, T)
        close(d_x, 1.5 * T)
        close(d_k, 0 * T)

    def test_tapes_grow_with_a_loop_that_has_no_bound(self):
        def shrunk(a, limit, out):
            out[:] = a
            k = 0
            while abs(out[0]) > limit:
                out[k % 2] *= 0.99 - 0.001 * math.atan(out[1 - k % 2])
                k += 1

        ufunc, a, tangent, seed = build(shrunk, None, "(n),()->(n)"), X[:, :2] * [[1], [900], [0]], T[:, :2], T[:, 2:4]
        pushed = ufunc.jvp(a, 0.05, tangent, 0.0)
        close(pushed, (ufunc(a + 1e-6 * tangent, 0.05) - ufunc(a - 1e-6 * tangent, 0.05)) / 2e-6, 1e-4, 1e-9)
        close((ufunc.vjp(a, 0.05, a, seed)[0] * tangent).sum(1), (pushed * seed).sum(1))


@cpu_only
class Dimensions(unittest.TestCase):
    def test_a_formula_and_a_literal(self):
        @guvectorize("(n),(2)->(n-1)")
        def blend(a, weights, out):
            out[:] = weights[0] * a[:-1] + weights[1] * a[1:]

        weights, seeds = np.array([2.0, 3.0]), T[:, 1:]
        close(blend.jvp(X, weights, T, np.zeros(2)), 2 * T[:, :-1] + 3 * T[:, 1:])
        close(blend.vjp(X, weights, seeds, seeds)[1][:, 0], (X[:, :-1] * seeds).sum(1))
        with self.assertRaisesRegex(ValueError, "n-1"):
            blend.vjp(X, weights, T, T)

    def test_one_that_only_an_output_has(self):
        @guvectorize("()->(m)")
        def powers(x, out):
            for k in range(len(out)):
                out[k] = x**k

        close(powers.jvp(2.0, 1.0, sizes={"m": 4}), [0, 1, 4, 12])
        close(powers.vjp(0.0, np.zeros(4), np.ones(4)), 1)

    def test_optional_ones(self):
        @guvectorize("(m?,k),(k,n?)->(m?,n?)")
        def product(a, b, out):
            out[:] = a @ b

        d_a, d_b = product.vjp(X, T[0], np.zeros(3), X[:, 0])
        close(d_a, np.outer(X[:, 0], T[0]))
        close(d_b, X[:, 0] @ X)
        self.assertEqual(product.jvp.signature, "(m?,k),(k,n?),(m?,k),(k,n?)->(m?,n?)")


@cpu_only
class Refusals(unittest.TestCase):
    def test_a_kernel_that_numba_compiles_whole(self):
        @guvectorize(["void(f8[:], f8[:])"], "(n)->()")
        def distinct_sum(a, out):
            for x in set(a):
                out[0] += x

        with self.assertRaisesRegex(TypeError, r"(?s)compiles it whole.*set\(a\).*defvjp"):
            distinct_sum.jvp(X, T)

    def test_a_draw_from_the_global_generator(self):
        @guvectorize("()->()")
        def noisy(x, out):
            out[0] = np.random.normal(x)

        with self.assertRaisesRegex(TypeError, r"(?s)global generator.*np.random.normal\(x\).*defvjp"):
            noisy.vjp(X, X, T)
