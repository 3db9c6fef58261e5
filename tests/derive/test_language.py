"""Each construct of the language, in the interpreter."""

import cmath
import math

import numpy as np

from gufunc.ir import walk
from gufunc.ir.text import text
from tests.derive.support import DerivativeTest, Traced

A = np.array([0.7, -1.3, 0.4, 2.1, -0.2])
B = np.array([1.1, 0.6, -0.9, 0.3, 1.7])


class Overwriting(DerivativeTest):
    def test_variables_and_elements(self):
        def kernel(a, out):
            x = a[0]
            out[:] = a
            for i in range(len(a)):
                x = x * math.sin(x + out[i - 1])
                out[i], out[0] = out[0] * x, out[i] * out[i]

        self.check(kernel, [A], (5,), order=2)

    def test_inputs_that_the_kernel_writes_are_left_alone(self):
        def kernel(a, scale, out):
            scale *= a[1]
            a.sort()
            a[1:] *= a[:-1]
            out[0] = scale * a @ a

        vjp = self.check(kernel, [A, np.float64(0.8)], ())
        self.assertFalse(walk.written(vjp.body) & {each.name for each in vjp.buffers[:4]})

    def test_indices_that_meet_only_at_run_time(self):
        def kernel(a, k, out):
            out[:] = a
            for i in range(len(a)):
                out[k[i]] = out[k[i - 1]] * out[i] + out[k[i]]
                k[i] = 0

        self.check(kernel, [A, np.array([0, 0, 2, -1, 4])], (5,))

    def test_scratch_that_each_iteration_makes_anew(self):
        def kernel(a, out):
            for i in range(len(a)):
                window = np.cumprod(a[: i + 1])
                out[i] = window @ window[::-1] * window.max()

        self.check(kernel, [A], (5,))

    def test_temporaries_whose_size_comes_from_the_data(self):
        def kernel(a, out):
            powers = np.ones(int(a.max() * 9))
            for k in range(1, len(powers)):
                powers[k] = powers[k - 1] * a[k % len(a)]
            out[0] = powers.sum() * a[a > 0].prod()

        self.check(kernel, [A], (), order=2)

    def test_a_group_by(self):
        def kernel(a, labels, sums, largest):
            largest[:] = -9
            for x, k in zip(a, labels):
                sums[k] += x * x
                largest[k] = max(largest[k], x)
            sums *= largest

        self.check(kernel, [A, np.array([2, 0, 2, 2, 0])], (3,), (3,), order=2)


class Control(DerivativeTest):
    def test_jumps_out_of_nested_loops_and_helpers(self):
        def first_large(values, limit):
            for x in values:
                limit *= 0.9
                if x * x > limit:
                    return x * limit
            return limit

        def kernel(a, b, out):
            for i in range(len(a)):
                if a[i] < -1:
                    continue
                for y in b:
                    out[i] = math.sin(out[i] + y * first_large(b, a[i] * 2))
                    if y * a[i] < -1:
                        break
                else:
                    out[i] *= out[i - 1] + 1
                if a[i] > 2:
                    return

        self.check(kernel, [A, B], (5,))

    def test_a_while_loop_of_any_length(self):
        def kernel(x, count, out):
            y, k = 1.0, 0
            while k * k < count * count:
                x, y, k = x + 0.01 * math.sin(y), y - 0.01 * x * (1 + k % 3), k + 1
            out[0] = x * y

        traced = Traced.of(kernel, [0.5, 0], [()])
        for count in 0, 1, 127, 128, 129, 700:
            with self.subTest(count):
                self.check_traced(traced, [np.float64(0.5), np.int64(count)])

    def test_nested_unbounded_loops_that_overwrite_an_array(self):
        def kernel(a, out):
            out[:] = a
            while np.abs(out).max() > 0.5:
                k = np.argmax(np.abs(out))
                while abs(out[k]) > 0.45:
                    out[k] *= 0.8 + 0.1 * math.sin(out[k - 1])
                out[k - 1] += 0.1 * out[k]

        self.check(kernel, [A], (5,))

    def test_an_iteration_to_convergence_has_the_implicit_derivative(self):
        def kernel(x, out):
            root = x
            while abs(root * root - x) > 1e-14:
                root = (root + x / root) / 2
            out[0] = root

        vjp = Traced.of(kernel, [4.0], [()]).derived([4.0], True)
        self.assertAlmostEqual(vjp(4.0, 0, 1)[0], 0.25, 12)
        self.assertAlmostEqual(vjp.derived([4.0, 0, 1], False)(4.0, 0, 1, 1, 0, 0)[0], -1 / 32, 12)

    def test_an_error_is_raised_again_and_nothing_is_printed(self):
        def kernel(a, out):
            for x in a:
                print(x)
                out[0] = math.sin(out[0] + x)
                if out[0] < -0.5:
                    raise KeyError(f"{x:.1f}")

        self.check(kernel, [B], ())
        traced = Traced.of(kernel, [A], [()])
        self.assertRaisesRegex(KeyError, "-1.3", traced.derived([A], False), A, A)
        self.assertRaisesRegex(KeyError, "-1.3", traced.derived([A], True), A, 0, 1)
        self.assertNotIn("print", text(traced.derived([A], True).kernel))


class OtherSide(DerivativeTest):
    """What was not chosen adds nothing, even where its derivative is infinite or NaN."""

    def gives(self, kernel, a, wanted):
        a = np.array(a, float)
        traced = Traced.of(kernel, [a], [()])
        np.testing.assert_allclose(traced.derived([a], True)(a, 0, 1)[0], wanted, equal_nan=False)
        self.assertAlmostEqual(traced.derived([a], False)(a, np.ones_like(a))[0], sum(wanted))

    def test_where(self):
        def direct(a, out):
            out[0] = np.where(a > 0, a * np.log(a), 0).sum()

        def stored(a, out):
            terms = np.empty(len(a))
            for i, x in enumerate(a):
                terms[i] = x * np.log(x)
            out[0] = np.where(a > 0, terms, 0).sum()

        def masked(a, out):
            terms = a * np.log(a)
            terms[a <= 0] = 0
            out[0] = terms.sum()

        def in_the_output(a, out):
            for x in a:
                before = out[0]
                out[0] += x * np.log(x)
                if not x > 0:
                    out[0] = before

        for kernel in direct, stored, masked, in_the_output:
            with self.subTest(kernel.__name__):
                self.gives(kernel, [0, 1, -1], [0, 1, 0])

    def test_functions_that_pass_over_nan(self):
        def kernel(a, out):
            out[0] = np.nansum(a[0] * a[1:]) + np.nanmax(np.sqrt(a)) + np.nan_to_num(a[1] * a[2])

        self.gives(kernel, [1, np.nan, 4], [4, 0, 1.25])

    def test_a_loser_of_a_comparison(self):
        def kernel(a, out):
            scores = np.log(a[1:]) * a[0]
            out[0] = scores.max() + np.sort(scores)[-1] + max(scores[0], 5.0)

        self.gives(kernel, [3, 0, 1], [0, 0, 6])

    def test_a_sum_that_is_dropped(self):
        def kernel(a, out):
            total = 0.0
            for x in a[1:]:
                total += x * a[0]
                if not np.isfinite(total):
                    total = 0.0
            out[0] = total

        self.gives(kernel, [2, 1, np.inf, 3], [3, 0, 0, 2])

    def test_a_loop_that_never_reads_a_value(self):
        def kernel(a, out):
            slope = a[0] / a[1] * a[0]
            for x in a[3:]:
                out[0] += slope * x
            out[0] += a[2]

        self.gives(kernel, [1, 0, 2], [0, 0, 1])


class Types(DerivativeTest):
    def test_complex_numbers(self):
        def kernel(z, x, out, size):
            for i in range(len(z)):
                out[i] = cmath.exp(z[i] * x[i]) / (out[i - 1].conjugate() + 2) + complex(x[i], z[i].imag)
            out.real[:] = out.real * np.angle(z)
            size[0] = abs(out.sum()) + np.fft.fftshift(out)[0].imag

        self.check(kernel, [A + 1j * B, B], (5,), (), dtypes="c16 f8", order=2)

    def test_integers_have_derivatives_of_zero(self):
        def kernel(a, k, out, count):
            count[0] = int(a.sum() * 3) + k
            out[:] = a**k * count[0]

        inputs = [A, np.int64(3)]
        self.check(kernel, inputs, (5,), (), dtypes="f8 i8")
        traced = Traced.of(kernel, inputs, [(5,), ()], "f8 i8")
        self.assertEqual(traced.derived(inputs, True)(A, 3, A, 1, A, 1, first=7)[1], 0)
        self.assertFalse(any(map(np.any, traced.derived(inputs, False)(A, 3, 0 * A, 1, first=7))))

    def test_a_value_that_returns_to_its_place_through_an_integer_is_flat(self):
        def kernel(a, out, total):
            out[:] = a * 3
            for i in range(len(a)):
                out[i] = np.int32(out[i])
                total[0] = int(total[0]) + a[i]

        self.check(kernel, [A], (5,), ())

    def test_narrow_floats_follow_wide_ones(self):
        def kernel(a, scale, out):
            for i in range(len(a)):
                out[i] = max(math.tanh(a[i] * scale), out[i - 1] * a[i]) if i else -a[i]

        def both_modes(dtype):
            a, scale = A.astype("f2").astype(dtype), np.array(0.5, dtype)
            traced = Traced.of(kernel, [a, scale], [(5,)], dtype)
            return *traced.derived([a, scale], False)(a, scale, B, 1), *traced.derived([a, scale], True)(a, scale, a, B)

        for dtype in "f2", "f4":
            for got, wanted in zip(both_modes(dtype), both_modes("f8")):
                self.assertEqual(got.dtype, dtype)
                np.testing.assert_allclose(got, wanted, atol=8 * np.finfo(dtype).eps)

    def test_a_long_sum_of_float16_cotangents_does_not_stall(self):
        def kernel(a, scale, out):
            out[:] = a * scale[0]

        inputs = [np.ones(2100, "f2"), np.ones(1, "f2")]
        vjp = Traced.of(kernel, inputs, [(2100,)], "f2").derived(inputs, True, (1,))
        self.assertEqual(vjp(*inputs, inputs[0], inputs[0])[0], [2100])
