import unittest

import numpy as np
from numba import prange
from numpy.testing import assert_array_equal

from tests.frontend.harness import agree, data
from tests.support import build, run_python


class Refused(ValueError):
    pass


class ControlFlow(unittest.TestCase):
    def test_jumps(self):
        def first_above(a, level):
            for i, x in enumerate(a):
                if x > level:
                    return i, x
            return -1, np.nan

        def results(a):
            total, steps, k = 0.0, 0, 0
            for x in a:
                if x < 0:
                    continue
                for j in range(int(x)):
                    if j == 3:
                        break
                    total += j
                else:
                    steps += 1
            while k < len(a) and a[k] != 0:
                k += 1
                if a[k - 1] == 5:
                    break
            else:
                steps += 100
            while True:
                if (total := total / 2) < 1:
                    break
            for last in range(len(a)):
                if last > 0 and a[last] == previous:  # noqa: F821
                    break
                previous = a[last]  # noqa: F841
            return total, steps, k, last, *first_above(a, 4)

        agree(results, "(n)", [data(30, 7)])

    def test_iterators(self):
        def results(m, k):
            a, code = m[0], [0.0] * 8
            for i, (x, y) in enumerate(zip(a, m[1, 1:]), 1):
                code[0] += i * x * y
            for x in reversed(a):
                code[1] = code[1] * 2 + x
            for i, j in np.ndindex(m.shape):
                code[2] += m[i, j] * (i - j)
            for i in range(len(a) - 1, 0, -k):
                code[3] = code[3] * 3 + a[i]
            for i in prange(1, len(a), k):
                code[4] += a[i]
            for row in m:
                code[5] = code[5] / 2 + row[-1]
            for part, weight in ((a, 2), (m[:, 0], 0.5)):
                code[6] += part.sum() * weight
            for i, x in enumerate(m.T.flat):
                code[7] += i * x
            return code, sum(x * x for x in a), max(a), any(a > 5), [i for i in reversed(range(1, 9, k))], 3 in a

        agree(results, "(m,n),()", [data(3, 5, 6), np.array([1, 2, 7])])

    def test_tuples_and_simultaneous_assignment(self):
        def results(a):
            p, q, pair, n = 0.0, 1.0, (1.0, 2.0), 3
            for i in range(n):
                n = 1
                p, q = q, p + q
                pair = (pair[1] + a[i], pair[0])
                a[i], a[i + 1] = a[i + 1], a[i]
            x, y, z = a[:3]
            head, *rest = (x, y, z)
            return p, q, n, pair, a, head, rest, (x, y, z)[int(abs(z)) % 3], a.shape == (5,)

        agree(results, "(n)", [data(3, 5)])

    def test_and_or_and_conditionals_are_guards(self):
        def results(a, k):
            return k < len(a) and a[k] > 0, k >= len(a) or a[k] > 0, a[k] if k < len(a) else 0.0, 0 <= k < 5 < a[k] + 5

        agree(results, "(n),()", [data(3, 5), np.array([1, 5, 10**12])], boundscheck=True)

    def test_early_return_after_a_guard(self):
        def kernel(a, out):
            out[:] = np.nan
            if np.isnan(a).any():
                return
            out[:] = a - a.min()

        a = data(6, 70, nan=0.01)
        assert_array_equal(build(kernel, None, "(n)->(n)")(a), a - a.min(1, keepdims=True))


class Effects(unittest.TestCase):
    def test_raise_and_assert_carry_class_and_numbers(self):
        def kernel(a, out):
            for i, x in enumerate(a):
                if x < 0:
                    raise Refused(f"element {i} is {x:.2f}, " + "below zero")
            assert a[0] != 1, f"shape {a.shape}"
            if a[0] == 2:
                raise KeyError("two", 2)
            out[0] = a[0]

        ufunc = build(kernel, None, "(n)->()")
        with self.assertRaisesRegex(Refused, "^element 1 is -0.50, below zero$"):
            ufunc([[3, 0.0], [3, -0.5]])
        with self.assertRaisesRegex(AssertionError, r"^shape \(2,\)$"):
            ufunc([[3, 0.0], [1, 0]])
        with self.assertRaises(KeyError) as caught:
            ufunc([[3, 0.0], [2, 0]])
        self.assertEqual(caught.exception.args, ("two", 2))

    def test_boundscheck_names_the_line(self):
        ufunc = build(lambda a, k: a[1:][k], None, "(n),()->()", boundscheck=True)
        assert_array_equal(ufunc(np.arange(5.0), [3, -4]), [4, 1])
        for index in (4, -5):
            with self.assertRaisesRegex(IndexError, rf"(?s)index {index} is out of .* size 4.*a\[1:\]\[k\]"):
                ufunc(np.arange(5.0), [0, index])

    def test_print_after_a_long_sum_prints_once_a_row(self):
        # A device prints past `sys.stdout`, so the text is read from another process.
        printed = run_python("-c", "from tests.frontend.test_control import print_sums; print_sums()")
        self.assertCountEqual(printed.splitlines(), [f"sum {5000 * k} of 5000 True" for k in (1, 2, 3)])


def print_sums():
    def kernel(a, out):
        out[0] = a.sum()
        print("sum", out[0], f"of {len(a)}", out[0] > 0)

    build(kernel, None, "(n)->()")(np.repeat([[1], [2], [3]], 5000, axis=1))
