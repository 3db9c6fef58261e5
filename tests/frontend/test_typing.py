import cmath
import itertools
import math
import operator
import unittest

import numba
import numpy as np
from numba.core.registry import cpu_target
from numpy.testing import assert_array_equal

from gufunc import CompileError
from gufunc.ir import walk
from tests.frontend.harness import agree, data, lowered
from tests.support import build, cpu_only, needs

DTYPES = [np.dtype(name) for name in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split()]


def our_type(function, dtypes):
    kernel = (lambda x: function(x)) if len(dtypes) == 1 else (lambda x, y: function(x, y))
    return lowered(kernel, [(dtype, "") for dtype in dtypes], [(None, "")]).buffers[len(dtypes)].dtype


def numbas_type(function, dtypes):
    context = cpu_target.typing_context
    cpu_target.target_context.refresh()
    try:
        found = context.resolve_function_type(
            context.resolve_value_type(function), [*map(numba.from_dtype, dtypes)], {}
        )
    except numba.TypingError:
        return None
    return found and np.dtype(str(found.return_type))


@cpu_only
class NumbasRules(unittest.TestCase):
    def same_types(self, functions, count, dtypes=DTYPES):
        for function, given in itertools.product(functions, itertools.product(dtypes, repeat=count)):
            if (expected := numbas_type(function, given)) is not None:
                self.assertEqual(our_type(function, given), expected, (function, given))

    def test_binary_operators(self):
        names = "add sub mul truediv floordiv mod and_ xor lshift rshift lt eq".split()
        self.same_types([getattr(operator, name) for name in names], 2)
        self.same_types([operator.pow], 2, DTYPES[1:])

    def test_functions_of_two_numbers(self):
        self.same_types([math.atan2, math.pow, math.hypot, np.maximum, np.hypot, np.power, np.divide], 2, DTYPES[:-2])
        self.same_types([max, min], 2, [DTYPES[k] for k in (1, 4, 8, 9)])

    def test_functions_of_one_number(self):
        functions = [operator.neg, operator.invert, abs, int, float, round, math.sqrt, math.floor, math.isnan, math.erf]
        self.same_types([*functions, np.sqrt, np.abs, np.sign, np.square, np.isnan], 1, DTYPES[1:])


class Scalars(unittest.TestCase):
    def test_values_and_types_are_numbas(self):
        def results(f, i):
            x, y, p, q = f[0], f[1], i[0], i[1]
            arithmetic = (
                x * 2,
                x * y,
                x + p,
                x**2,
                x**-3,
                p**3,
                p + q,
                p * q * 99,
                p / q,
                p // q,
                p % q,
                x // y,
                x % y,
                -p,
                ~p,
                p << 2,
                p >> 1,
                p ^ q,
                x if p > 0 else 1,
                p and q,
                p < x <= q,
                not p,
            )
            calls = (
                max(x, y),
                min(x, p),
                max(x, 0),
                abs(p),
                round(x),
                math.floor(x / 4),
                int(x * 0.7),
                float(x),
                math.exp(x),
                np.maximum(x, 0),
                np.float32(p),
                np.uint8(p),
                divmod(p, 3)[1],
                complex(x, y).imag,
                round(x / 7, 2),
            )
            return arithmetic + calls

        jitted = numba.njit(results, error_model="numpy")

        def oracle(f, i):
            types = (jitted(f, i), jitted.nopython_signatures[0].return_type)
            return [np.dtype(str(numba.types.unliteral(typed))).type(value) for value, typed in zip(*types)]

        f = data(40, 2, dtype="float32") + np.float32(0.5)
        agree(results, "(2),(2)", [f, data(40, 2, dtype="int8", seed=1)], oracle=oracle, rtol=1e-6)

    def test_a_type_widens_only_where_definitions_meet(self):
        def results(a):
            x = a[0]
            narrow = x * x
            x = x * 2
            total = 0
            for y in a:
                total += y
            z = a[1]
            if a[0] > 0:
                z = 1
            w = 0.0
            w = a[2]
            return narrow, x, total, z, w

        def oracle(a):
            kinds = np.float32, np.float64, np.float64, np.float64, np.float32
            return [kind(value) for kind, value in zip(kinds, results(a))]

        agree(results, "(n)", [data(4, 5, dtype="float32")], oracle=oracle)

    def test_weak_scalars_type_literals_as_numpy_does(self):
        def results(f, i):
            total = 0.0
            for x in f:
                total += x * 0.5
            return total, total / len(f), max(f[0], 0.0) + f[1], i[0] + 1, i[0] * 0.5, f[0] > 0.1, f[1] * np.float64(2)

        agree(
            results, "(n),(n)", [data(4, 5, dtype="float32"), data(4, 5, dtype="int16")], weak_scalars=True, rtol=1e-6
        )

    def test_numpys_functions_on_arrays_and_numbers(self):
        def results(x, y):
            u, k = np.abs(x) / 7, y.astype(np.int32)
            return (
                np.exp2(x),
                np.expm1(x),
                np.log1p(u),
                np.log10(u),
                np.cbrt(x),
                np.arcsin(u),
                np.arctan2(x, y),
                np.tanh(x),
                np.hypot(x, y),
                np.sign(x),
                np.sign(k),
                np.rint(x / 2),
                np.ceil(x / 4),
                np.fmod(x, y),
                np.fmod(k, 4),
                np.fmax(x, y),
                np.minimum(x, y),
                np.logaddexp(x, y),
                np.heaviside(x, 0.5),
                np.gcd(k, 4),
                np.lcm(k, 4),
                np.deg2rad(x),
                np.round(x / 7, 2),
                np.nan_to_num(x / y),
                np.isclose(x, y),
                np.sinc(u),
                np.logical_xor(x, y),
                np.isfinite(x / y),
                np.signbit(y),
                np.polyval([2, 0, 1], x),
                np.reciprocal(y),
                np.sqrt(u[0]),
                np.floor(u[1]),
                np.add(x, y, out=u),
                np.select([x > 2, x < -2], [x, y], 9),
            )

        agree(results, "(n),(n)", [data(3, 6, nan=0.2), data(3, 6, seed=1)])

    def test_math_and_constants(self):
        def results(a):
            x, z = abs(a[0]) + 0.5, complex(a[0], a[1])
            return (
                math.log(x),
                math.log(x, 3),
                math.gamma(x),
                math.erfc(x),
                math.ldexp(x, 3),
                *math.frexp(x),
                *math.modf(x),
                math.gcd(int(a[1]), 4),
                math.pi,
                np.inf,
                np.finfo(a.dtype).eps,
                np.iinfo(np.int16).max,
                ord("a"),
                a.dtype.type(3),
                a.dtype.kind == "f",
                a.dtype == np.float32,
                z.conjugate(),
                z * z,
                abs(z),
                cmath.exp(z),
                cmath.phase(z),
                np.angle(z),
                a.itemsize,
                np.float32(x).view(np.int32),
                chr(int(x) + 97) in "ace",
            )

        agree(results, "(n)", [data(5, 2)], dtype=complex)

    @needs("scipy")
    def test_special_functions(self):
        from scipy import special

        agree(
            lambda a: (special.erf(a), special.gammaln(abs(a) + 1), special.expit(a[0]), special.ndtr(a)),
            "(n)",
            [data(2, 4)],
        )


def generic(scale, v, m, out):
    out[:] = m @ v + scale * v
    out[0] += m.T[0].max()


class EveryDtype(unittest.TestCase):
    def check(self, dtype, length):
        scale, v, m = (abs(data(3, *shape)).astype(dtype) // 2 for shape in ((), (length,), (length, length)))
        scale, v, m = (each.astype(dtype) for each in (scale, v, m))
        want = np.einsum("...ij,...j", m.astype(float), v.astype(float)) + (scale[:, None] * v).astype(float)
        want[:, 0] += m[:, :, 0].astype(float).max(1)
        assert_array_equal(build(generic, None, "(),(n),(n,n)->(n)")(scale, v, m), want.astype(dtype), strict=True)

    def test_one_kernel_takes_scalars_vectors_and_matrices(self):
        for dtype, length in zip("i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split(), itertools.cycle((2, 3, 4))):
            with self.subTest(dtype=dtype):
                self.check(dtype, length)

    @needs("ml_dtypes")
    def test_bfloat16(self):
        import ml_dtypes

        self.check(ml_dtypes.bfloat16, 3)

    def test_halves_compute_in_float32_and_round_when_stored(self):
        def kernel(a, total, ratio):
            total[0] = a.sum()
            ratio[0] = a[0] * a[1] * a[2] / a[3] / a[4]

        a = np.ones((2, 3000), np.float16)
        a[:, :5] = 200
        total, ratio = build(kernel, None, "(n)->(),()")(a)
        assert_array_equal(total, np.float16([3995, 3995]), strict=True)
        assert_array_equal(ratio, np.float16([200, 200]), strict=True)


@cpu_only
class InferredOutputs(unittest.TestCase):
    def check(self, kernel, **expected):
        for given, dtype in expected.items():
            self.assertEqual(lowered(kernel, [(given, "n")], [(None, "n")]).buffers[1].dtype, dtype, given)

    def test_literals_sizes_and_math_are_weak(self):
        def triple(a, out):
            out[0] = 3 * a[0] + len(a)

        def root(a, out):
            out[0] = math.sqrt(a[0]) * 0.5

        self.check(triple, int8="i1", float32="f4", float16="f2", bool="i8")
        self.check(root, int8="f8", float32="f4", float16="f2")

    def test_integers_summed_over_a_loop_are_wide(self):
        def in_variable(a, out):
            total = a[0]
            for x in a:
                step = total + x
                total = step
            out[0] = total

        def in_output(a, out):
            for x in a:
                out[0] += x

        def running(a, out):
            for i in range(1, len(a)):
                out[i] = out[i - 1] + a[i]

        for kernel in (in_variable, in_output, running):
            self.check(kernel, int8="i8", uint16="u8", float32="f4", bool="i8")

    def test_updates_and_extremes_are_not_sums(self):
        def update(a, out):
            for i in range(len(a)):
                out[i] += a[i]

        def extreme(a, out):
            best = 0
            for x in a:
                best = max(best, x)
            out[0] = best

        self.check(update, int8="i1", complex64="c8")
        self.check(extreme, int8="i1", float32="f4")

    def test_counts_means_and_tests(self):
        def count(a, out):
            for i, x in enumerate(a):
                if x > 0:
                    out[0] = i

        def mean(a, out):
            out[:] = a
            out /= sum(a) / len(a)

        def test(a, out):
            out[:] = a > 0

        self.check(count, float32="i8")
        self.check(mean, int16="f8", float32="f4")
        self.check(test, float32="?")

    def test_a_returned_result_keeps_its_type(self):
        self.check(lambda a: a[0] * 2, int8="i8", float32="f8")
        self.check(lambda a: a * 2, int8="i1", float32="f4")

    def test_a_literal_too_large_for_an_array_is_refused(self):
        with self.assertRaisesRegex(CompileError, "300 is out of bounds for int8"):
            self.check(lambda a: a + 300, int8="i1")

    def test_a_kernel_in_float32_array_style_has_no_float64(self):
        made = lowered(lambda a: np.exp(a * 0.5 - 1) / len(a), [("f4", "n")], [(None, "n")])
        self.assertNotIn(np.dtype("f8"), {each.dtype for each in walk.expressions(made.body)})
