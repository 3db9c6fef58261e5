"""Lazy arrays share memory exactly where NumPy's do."""

import array
import copy
import itertools
import unittest

import numpy as np

import gufunc
from tests.fusion.support import assert_same, negate, numbers, put, row_sum
from tests.support import build, cpu_only, needs

MAYBE_VIEWS = [
    *(lambda y: y[1], lambda y: y[1, 2, 3], lambda y: y[1, 2, 3, ...], lambda y: y[::-1, None, 1:], lambda y: y.T),
    *(lambda y: y.transpose(1, -1, 0), lambda y: y.swapaxes(0, 1), lambda y: np.expand_dims(y, (0, 2))),
    *(lambda y: y.reshape(6, 4), lambda y: y.T.reshape(-1), lambda y: y[..., ::2].reshape(-1), lambda y: y.ravel()),
    *(lambda y: y[..., ::2].ravel(), lambda y: y[:, 1:].reshape(2, -1), lambda y: y[:, 1:].reshape(4, 4)),
    *(lambda y: y.copy(), copy.copy, copy.deepcopy, lambda y: +y, lambda y: y.real, lambda y: y.conj()),
    *(
        lambda y: y.astype(y.dtype),
        lambda y: y.astype(y.dtype, copy=False),
        lambda y: y.real.round(),
        lambda y: y.sum(()),
    ),
]


def count_down(left, step, out):
    left[0] -= step[0]
    out[0] = left[0]


def changing_its_own(make):
    def function(a):
        weights = make([1.0, 1.0, 1.0])
        first = a * weights
        weights[0] = 5
        return first, a * weights

    return function


class Compiled(unittest.TestCase):
    def test_writes_pass_between_views_and_their_base(self):
        def function(a):
            y = a + 0j
            column, flat = y.T[1], y.reshape(-1)
            y[0][1] = 50
            flat[-1] = 7
            y.imag[1] = np.inf
            negate(y.real)
            return y, column

        x = numbers(2, 3)
        expected = -x + 0j
        expected[0, 1], expected[1, 2], expected.imag[1] = -50, -7, np.inf
        whole, column = gufunc.fuse(function)(put(x))
        assert_same(whole, expected)
        assert_same(column, expected[:, 1])

    def test_each_row_changes_its_own_copy_of_a_number(self):
        kernel, steps = build(count_down, "(i8[:], i8[:], i8[:])", "(),()->()"), np.arange(6)
        assert_same(gufunc.fuse(lambda a, n: kernel(n, a) + kernel(3, a) + n)(put(steps), 10), 23 - 2 * steps)


@cpu_only
class WithoutCompiling(unittest.TestCase):
    def agree(self, function, *inputs):
        fused = gufunc.fuse(function, target="python")
        for x in inputs:
            before = x.copy()
            for result, expected in zip(fused(x), function(x.copy("K")), strict=True):
                np.testing.assert_array_equal(result, expected, strict=True)
            np.testing.assert_array_equal(x, before)

    def test_views_are_where_numpy_has_them_in_each_memory_order(self):
        bases = lambda a: a, lambda a: a * 2, lambda a: np.concatenate([a[:1], a[1:]]), lambda a: a.astype("c8")
        x = numbers(2, 3, 4, dtype="i4")
        for (j, base), (k, move) in itertools.product(enumerate(bases), enumerate(MAYBE_VIEWS)):

            def function(a, base=base, move=move):
                y = base(a)
                v = move(y)
                v += 100
                y *= 3
                return y, v

            with self.subTest(base=j, move=k):
                self.agree(function, x, np.asfortranarray(x), x.swapaxes(0, 1).copy().swapaxes(0, 1))

    def test_a_number_is_replaced_and_not_changed(self):
        def function(a):
            total = before = a.sum()
            total /= 2
            a[0], a[1] = a[1], a[0]
            return total, before, a

        self.agree(function, np.arange(1, 5))

    def test_an_array_of_the_functions_own_may_change_between_uses(self):
        for make in np.array, lambda values: array.array("d", values):
            self.agree(changing_its_own(make), numbers(3), numbers(3, seed=1))

    @needs("torch")
    def test_so_may_a_tensor(self):
        import torch

        fused = gufunc.fuse(changing_its_own(torch.tensor), target="python")
        for _ in range(2):
            self.assertEqual([each.tolist() for each in fused(torch.ones(3))], [[1, 1, 1], [5, 1, 1]])

    def test_a_write_that_could_not_be_followed_is_refused(self):
        def write_then_read(a, b):
            a += 1
            return a + b

        def into_a_broadcast(a, b):
            np.broadcast_to(a, (2, 3))[0][1] = 0

        x = numbers(3)
        fused = gufunc.fuse(write_then_read, target="python")
        assert_same(fused(x, x.copy()), 2 * x + 1)
        kernel = build(count_down, "(f8[:], f8[:], f8[:])", "(),()->()")
        for function, error, text in [
            (fused, ValueError, "shares its memory"),
            (gufunc.fuse(into_a_broadcast), ValueError, "read-only"),
            (gufunc.fuse(lambda a, b: row_sum(kernel(np.zeros(3), a))), TypeError, "would not see the write"),
        ]:
            with self.subTest(text), self.assertRaisesRegex(error, text):
                function(x, x)
        assert_same(gufunc.fuse(lambda a, b: a.__iadd__(b), target="python")(x, x), 2 * x)
