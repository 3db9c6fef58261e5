"""The library where its loops take a shortcut. `python -m tests.derive --library` checks all of it."""

import cmath
import functools
import math
import re

import numpy as np

from gufunc.derive.activity import refuse_lost
from gufunc.derive.primal import Primal
from gufunc.ir.interpret import UNINITIALISED
from tests.derive import library
from tests.derive.support import DerivativeTest, Traced
from tests.frontend import comparison
from tests.support import define, needs

DIAGONAL = np.diag([3.0, 1.0, 2.0])
RANK_TWO = np.array([[1.0, 2, 0], [2, 4, 1], [3, 6, 5]])  # the second pivot is zero


@functools.lru_cache(2)
def traced(text, given, shape, dtype):
    """An expression of one array `a`, for the shapes of that and of its result."""
    kernel = define(f"def kernel(a, out):\n    out[:] = {text}", comparison.SCOPE)
    return Traced.of(kernel, [np.zeros(given, dtype)], [shape], dtype)


class LibraryTest(DerivativeTest):
    costly_order = 1  # the second takes a factorization ten seconds to derive, so it is left to the command

    def agrees(self, text, a, order=1):
        a = np.asarray(a)
        with self.subTest(text):
            shape = np.shape(comparison.in_numpy(text, {"a": a}).results[0])
            self.check_traced(traced(text, a.shape, shape, a.dtype.name), [a], order)

    def gradient(self, text, a):
        """Of a number. Both modes must give it."""
        a = np.asarray(a, float)
        kernel = traced(text, a.shape, (), "f8")
        jvp, (pulled,) = kernel.derived([a], False), kernel.derived([a], True)(a, 0, 1, first=UNINITIALISED)
        pushed = np.reshape([jvp(a, unit.reshape(a.shape))[0] for unit in np.eye(a.size)], a.shape)
        if np.isfinite(pulled).all():
            np.testing.assert_allclose(pushed, pulled, atol=1e-13, err_msg=text)
        else:
            self.assertFalse(np.isfinite(pushed).all(), text)
        return pulled

    def has_gradient(self, text, a, wanted):
        np.testing.assert_allclose(self.gradient(text, a), wanted, 1e-12, 1e-13, equal_nan=False, err_msg=text)


class Numbers(LibraryTest):
    def test_a_sample_of_the_table(self):
        for case in comparison.cases("np.prod(a); np.quantile(a, x / 2); np.bincount(u, a); np.linalg.solve(s, a)"):
            with self.subTest(case.text):
                count, failures = library.check(case, "float64")
                self.assertEqual(failures, [])
                self.assertGreater(count, 0)

    def test_logaddexp_is_smooth_at_a_tie(self):
        self.agrees("np.logaddexp(a[:2], a[2:]) + np.logaddexp2(a[:2], a[2:])", [1.0, 0, 1, 3], order=2)
        self.has_gradient("np.logaddexp(a[0], a[1])", [-np.inf, 2], [0, 1])
        self.has_gradient("np.logaddexp(a[0], a[1])", [-np.inf, -np.inf], [1, 0])

    def test_sinc_is_smooth_at_zero(self):
        self.agrees("np.sinc(a)", [0.0, 1e-12, 0.159, 0.16, -2], order=2)
        self.has_gradient("np.sinc(a[0]) * 1e9", [1e-9], [-(np.pi**2) / 3])

    def test_a_step_is_flat_at_its_edge(self):
        self.has_gradient("np.sign(a[0]) + np.sign(a[0] * 1j).imag + np.floor(a[0])", [0], [0])

    def test_the_fraction_of_a_whole_number_rises(self):
        self.has_gradient("np.modf(a)[0].sum()", [-2, 2, -0.0, 0, -1.5], np.ones(5))

    @needs("scipy")
    def test_expit_is_flat_far_out(self):
        self.has_gradient("special.expit(a).sum()", [-800, 800, 0], [0, 0, 0.25])

    def test_inverse_functions_on_their_cuts(self):
        def kernel(a, out):
            for i, x in enumerate(a):
                out[i] = cmath.asin(x) + 2 * cmath.acos(x) + 3 * cmath.acosh(x) + 5 * cmath.asinh(complex(0, x))

        self.check(kernel, [np.array([-2.0, 0.3, 2.0])], (3,), dtypes="c16", order=2)

    def test_a_sample_point_has_the_slope_of_a_side(self):
        self.has_gradient("np.interp(a, [0.0, 1.0, 3.0], [0.0, 2.0, 3.0]).sum()", [0, 1, 3, 4], [2, 0.5, 0.5, 0])
        self.agrees("np.interp(np.arange(3.0), a[:3], a[3:])[1:2]", [0.0, 1, 2, 5, 7, 9])

    def test_the_tip_of_a_cone_is_flat(self):
        for text in "np.linalg.norm(a)", "np.linalg.norm(a, 3)", "np.std(a)", "math.hypot(a[0], a[1])":
            self.has_gradient(text, [0, 0], [0, 0])

    def test_tied_values_keep_their_order(self):
        self.has_gradient("np.sort(a) @ np.arange(4.0)", [1, 0, 1, 0], [2, 0, 3, 1])
        self.has_gradient("np.median(a) + 2 * a.max()", [1, 1, 1], [2, 1, 0])
        self.has_gradient("np.nanmedian(a)", [np.nan, 1, 4], [0, 0.5, 0.5])

    def test_a_result_that_is_made_of_bits_is_refused(self):
        def kernel(a, out):
            out[0] = math.sqrt(a[0].view(np.uint64) >> 52)

        with self.assertRaisesRegex(TypeError, r"(?s)bits of a float.*>> 52.*defvjp"):
            self.check(kernel, [np.ones(2)], ())


class Matrices(LibraryTest):
    def test_the_determinant_of_a_singular_matrix(self):
        for a in RANK_TWO, RANK_TWO / 7, np.ones((3, 3)), np.diag([0.0, 2, 1]), np.zeros((1, 1)):
            self.agrees("np.linalg.det(a)", a, self.costly_order)
        self.assertFalse(np.isfinite(self.gradient("np.linalg.slogdet(a)[1]", RANK_TWO)).all())

    def test_a_determinant_whose_pivots_overflow_on_the_way(self):
        found = self.gradient("np.linalg.det(a)", np.diag([1e200, 1e200, 1e-150, 1e-100]))
        np.testing.assert_allclose(np.diagonal(found), [1e-50, 1e-50, 1e300, 1e250])

    def test_qr_of_a_triangular_matrix(self):
        """LAPACK's signs jump there."""
        text = "(lambda q, r: np.vstack((q * np.diagonal(r), r.T * np.diagonal(r))))(*np.linalg.qr(a))"
        self.agrees(text, np.triu(RANK_TWO), self.costly_order)
        self.has_gradient("np.linalg.qr(a)[0][1, 0]", np.eye(2), [[0, 0], [1, 0]])
        self.assertFalse(np.isfinite(self.gradient("np.linalg.qr(a)[0][1, 0]", [[0, 1], [0, 2]])).all())

    def test_the_vectors_of_a_diagonal_matrix(self):
        self.agrees("(lambda w, v: (v * w**3) @ v.T)(*np.linalg.eigh(a))", DIAGONAL, self.costly_order)
        self.agrees("(lambda u, s, v: (u * s**2) @ v)(*np.linalg.svd(a, False))", DIAGONAL[:, :2], self.costly_order)

    def test_a_repeated_value_has_a_derivative_and_its_vectors_have_none(self):
        self.has_gradient("np.sum(np.linalg.eigvalsh(a) ** 2)", np.eye(2), 2 * np.eye(2))
        corner = "np.linalg.eigh(a)[1][2, 2] ** 2"
        self.has_gradient(corner, np.ones((3, 3)), np.array([[-2, 0, 0], [-4, -2, 0], [2, 2, 4]]) / 27)
        self.assertFalse(np.isfinite(self.gradient(corner, np.eye(3))).all())

    def test_fits_are_smooth_where_singular_values_repeat(self):
        self.agrees("np.linalg.pinv(a)", np.eye(2, 3) + 0j, self.costly_order)

    def test_a_fit_that_drops_a_singular_value(self):
        a = [[3.0, 0, 1], [0, 1, 2], [0, 0, 5]]
        self.agrees("np.linalg.lstsq(a[:, :2], a[:, 2], 0.5)[0]", a, self.costly_order)


class Draws(LibraryTest):
    def test_location_and_scale_are_differentiated(self):
        calls = "{normal|lognormal|uniform|laplace|logistic|gumbel}(a[0], a[1]); {exponential|rayleigh}(a[0])"
        calls += "; gamma(k, a[1]); vonmises(a[0], k); permutation(a)[0]; choice(a)"
        calls = [f"rng.{case.text}" for case in comparison.cases(calls)]
        kernel = define(f"def kernel(a, k, out):\n    rng = np.random.default_rng(7)\n    out[:] = {', '.join(calls)}")
        self.check(kernel, [np.array([0.25, 0.75]), np.float64(2.5)], (len(calls),), wrt=(0,))

    def test_other_parameters_are_refused(self):
        calls = "{standard_gamma|gamma|chisquare|standard_t|pareto|power|weibull|poisson|geometric|logseries|zipf}(@)"
        calls += "; {beta|f|wald|noncentral_chisquare|negative_binomial}({@, 0.5|0.5, @}); dirichlet(np.full(2, @))[0]"
        calls += "; {vonmises|binomial}(3, @); triangular({@, 1, 2|0, @, 2|0, 0, @}); choice(2, p=np.full(2, @))"
        calls = [case.text for case in comparison.cases(calls + "; multinomial(3, np.full(2, @))[0]")]
        for first in range(0, len(calls), 5):  # seeding is long to lower
            self.each_is_refused(calls[first : first + 5])

    def each_is_refused(self, calls):
        names = [f"x{k}" for k in range(len(calls))]
        lines = [f"out[0] += rng.{call.replace('@', name)}" for call, name in zip(calls, names)]
        head = [f"def kernel({', '.join(names)}, out):", "rng = np.random.default_rng(7)"]
        primal = Primal(Traced.of(define("\n    ".join(head + lines)), [0.5] * len(names), [()]).kernel, len(names))
        for name, line in zip(names, lines):
            with self.subTest(line), self.assertRaisesRegex(TypeError, rf"(?s)location.*{re.escape(line)}.*defvjp"):
                refuse_lost(primal, [name], ["out"])
