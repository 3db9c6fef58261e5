"""A LazyArray has NumPy's shapes, types and values, and refuses clearly what it lacks."""

import itertools
import unittest

import numpy as np

import gufunc
from tests.fusion.support import assert_same, get, lazy, numbers, put, row_sum, softmax
from tests.support import cpu_only, cuda_only, needs


class Values(unittest.TestCase):
    def check(self, function, *arrays, rtol=0):
        results = gufunc.prepare(function(*map(lazy, arrays))).run()
        for result, expected in zip(results, function(*arrays), strict=True):
            assert_same(result, expected, rtol)

    def test_element_wise_functions_promote_as_numpy_does(self):
        low = 0 if np.__version__.startswith("2.0.") else -1  # NumPy 2.0 refuses a bound outside the type

        def function(x, i, u):
            return [
                *(np.tanh(x) + i, x**2 - abs(x) ** 0.5, 2.0**x, i / 2, i * 100, i**2, *divmod(i, 3), -i >> 1),
                *(u < 300, u + i, np.sqrt(u), np.where(x > 0, i, 0.5), x.clip(-1, 2), u.clip(low, 3), (x / 3).round(1)),
                *(np.add(i, i, dtype="f4"), (x > 0) & ~(i > 0), (x + 1j).imag, x + np.float64(1), [1, 2, 3, 4, 5] - x),
            ]

        self.check(function, numbers(3, 5), numbers(5, dtype="i1"), numbers(3, 1, dtype="u1"), rtol=1e-3)

    def test_an_intermediate_is_rounded_to_its_dtype(self):
        x = np.linspace(1, 2, 1000, dtype=np.float32)
        self.check(
            lambda x, h: [x * x - x * np.float32(1.0001), h * h + h, (x * 99).astype("i1") / 2], x, x.astype("f2")
        )

    def test_reductions_take_axis_and_keepdims(self):
        def function(x, i):
            return [x.max(-1), np.min(x, axis=2, keepdims=True), i.sum(2), i.mean(-1), (i > 0).sum((0, 2)), i.max()]

        x = numbers(2, 3, 7)
        x[0, 1, 2] = np.nan
        self.check(function, x, numbers(2, 3, 7, dtype="i1") * 30, rtol=1e-12)

    def test_a_long_float32_sum_is_accurate(self):
        x = np.full(300_000, 0.1, np.float32)
        self.check(lambda x: [(x * x).sum()], x, rtol=1e-6)

    def test_empty_arrays(self):
        self.check(
            lambda x: [(x + 1).sum(0), x.T.reshape(0, 5), np.concatenate([x.T, x.T.sum(1)[:, None]], 1)], numbers(0, 3)
        )

    def test_assignment_keeps_program_order_and_spares_the_source(self):
        source = put(np.arange(6.0))
        x = alias = gufunc.lazy(source)
        before = x * 2
        x[:3] = 9
        x[1:] = x[:-1]
        x += 1
        results = gufunc.prepare(before, alias).run()
        assert_same(results[0], np.arange(6.0) * 2)
        assert_same(results[1], np.array([10.0, 10, 10, 10, 4, 5]))
        assert_same(source, np.arange(6.0))

    def test_results_share_no_memory_with_sources_or_each_other(self):
        source = put(numbers(6))
        x = gufunc.lazy(source)
        y = x + 1
        first, *others = gufunc.prepare(y, y, y.reshape(2, 3), x, x.reshape(2, 3)).run()
        first[...] = source[...] = 99
        self.assertFalse(any((get(other) == 99).any() for other in others))

    def test_host_arrays_of_any_layout_join_the_others(self):
        x = numbers(4, 6)
        unaligned = np.zeros((4, 6), [("pad", "u1"), ("x", "f4")])["x"]
        unaligned[...] = x
        awkward = x.astype(">f4").T.copy().T, unaligned, np.broadcast_to(x[0], (4, 6))[:, ::-1], np.array(2, ">f4")
        result = (lazy(x) + awkward[0] + awkward[1] + awkward[2] + awkward[3])[1:, 2:]
        assert_same(result.compute(), (3 * x + x[0, ::-1] + 2)[1:, 2:])

    @cuda_only
    def test_device_arrays_on_the_left_defer_and_results_stay_on_the_device(self):
        x = put(numbers(5))
        result = (x + gufunc.lazy(x)).compute()
        self.assertIs(type(result), type(x))
        assert_same(result, 2 * get(x))

    @cuda_only
    def test_host_arrays_come_back_from_a_cuda_target(self):
        x = numbers(4, 6).T
        result = (gufunc.lazy(x) + x).compute(target="cuda")
        self.assertIs(type(result), np.ndarray)
        assert_same(result, 2 * x)

    @cpu_only
    @needs("torch")
    def test_results_are_arrays_of_the_sources_library(self):
        import torch

        x = torch.arange(5.0)
        for result in (gufunc.lazy(x) + x).compute(), gufunc.fuse(lambda a: a + a)(x):
            self.assertTrue(torch.equal(result, x + x))


@cpu_only
class WithoutCompiling(unittest.TestCase):
    def test_shapes_and_dtypes_are_numpys(self):
        functions = np.add, np.divide, np.less, np.matmul, lambda a, b: a * 2.5, lambda a, b: a.sum(0) * b.mean()
        for function, first, second in itertools.product(functions, "?bQef", "BlF"):
            a, b = np.ones((2, 3, 3), first), np.ones((3, 3), second)
            if function is not np.less or second != "F":
                expected, found = function(a, b), function(gufunc.lazy(a), gufunc.lazy(b))
                self.assertEqual(
                    (found.shape, found.dtype, found.ndim), (expected.shape, expected.dtype, expected.ndim)
                )

    def test_the_python_target_interprets_the_graph(self):
        x = numbers(3, 5, dtype="f8")
        y = softmax(gufunc.lazy(x)).T.reshape(3, 5)
        y[0] = 1
        expected = softmax(x).T.reshape(3, 5)
        expected[0] = 1
        prepared = gufunc.prepare(row_sum(y).astype("f4"), target="python")
        assert_same(prepared.run(), expected.sum(-1).astype("f4"), 1e-7)
        self.assertEqual(prepared.launches, 0)

    def test_what_is_unsupported_is_a_clear_error(self):
        x = gufunc.lazy(np.ones((3, 4)))
        mistakes = [
            (lambda: 1 if x.sum() > 0 else 2, TypeError, "np.where"),
            (lambda: float(x.sum()), TypeError, "compute"),
            (lambda: np.asarray(x), TypeError, "compute"),
            (lambda: np.sort(x), TypeError, "sort is not supported"),
            (lambda: np.add.reduce(x), TypeError, "add.reduce is not supported"),
            (lambda: np.modf(x), TypeError, "modf is not supported"),
            (lambda: x.cumsum(), AttributeError, "not supported"),
            (lambda: x.sum(initial=1), TypeError, "initial"),
            (lambda: x[x > 0], TypeError, "np.where"),
            (lambda: x.__setitem__(x > 0, 1), TypeError, "np.where"),
            (lambda: x[[0, 1]], TypeError, "only integers, slices"),
            (lambda: x & x, TypeError, "bitwise_and"),
            (lambda: np.ones(4).__iadd__(x[0]), TypeError, "x = x \\+ y"),
            (lambda: row_sum(x, out=np.ones(3)), TypeError, "out= is not supported"),
            (lambda: gufunc.lazy(np.array(["a"])), TypeError, "bools and numbers"),
            (lambda: gufunc.lazy(np.ma.ones(3)), TypeError, "plain array"),
            (lambda: gufunc.prepare(np.ones(3)), TypeError, "gufunc.lazy"),
            (lambda: x.compute(target="gpu"), ValueError, "unknown target"),
            (lambda: x + np.ones(5), ValueError, "broadcast"),
            (lambda: x @ x, ValueError, "inner dimension"),
            (lambda: x.reshape(5), ValueError, "cannot reshape"),
            (lambda: x[:0].max(0), ValueError, "zero-size"),
            (lambda: x.astype(int) ** -1, ValueError, "negative integer powers"),
            (lambda: np.concatenate([x, x.T]), ValueError, "differ only along axis 0"),
            (lambda: x.__setitem__(0, np.ones(3)), ValueError, "could not broadcast"),
            (lambda: row_sum(x[0, 0]), ValueError, "row_sum: argument 0"),
            (lambda: x[3], IndexError, "out of bounds"),
            (lambda: x.sum(2), IndexError, "axis 2"),
            (lambda: x.astype("i1") + 300, OverflowError, "300"),
        ]
        for mistake, error, text in mistakes:
            with self.subTest(text), self.assertRaisesRegex(error, text):
                mistake()
