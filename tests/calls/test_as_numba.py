"""What programs written for Numba count on: the kernel's attributes, and numbers for inputs that the kernel changes."""

import copy
import functools
import inspect
import pickle

import numpy as np

import gufunc
from tests.calls.kernels import Case, fetched, placed
from tests.support import build, cpu_only, needs

GAIN = 3


def tagged(function):
    function.units, function.explain, function.stays_behind = "m", "hides a method", lambda: None
    return function


class Kernels:
    @tagged
    def scale(value: float, gain: int = GAIN) -> float:  # noqa: N805
        """Scales."""
        return value * gain


def count_down(left, step, out):
    left -= step[0]
    out[0] = left[0]


countdown = build(count_down, ["(i4[:], i4[:], i4[:])", "(i8[:], i8[:], i8[:])"], "(),()->()")


@cpu_only
class Wrapping(Case):
    def ufuncs(self):
        return [
            gufunc.vectorize(Kernels.scale),
            gufunc.vectorize(["f8(f8, i8)"])(Kernels.scale),
            gufunc.guvectorize("()->()")(Kernels.scale),
            gufunc.GUFuncVectorize(Kernels.scale, "()->()").build_ufunc(),
        ]

    def assert_stands_in(self, wrapper):
        for name in (*functools.WRAPPER_ASSIGNMENTS, "units"):
            self.assertEqual(getattr(wrapper, name), getattr(Kernels.scale, name))
        self.assertEqual(list(inspect.signature(wrapper).parameters), ["value", "gain"])
        self.assertTrue(inspect.ismethod(wrapper.explain))

    def test_each_decorator_updates_its_wrapper(self):
        for wrapper in (*self.ufuncs(), gufunc.fuse(Kernels.scale)):
            self.assert_stands_in(wrapper)
            self.assertIs(wrapper.__wrapped__, Kernels.scale)
            self.assertIs(wrapper.stays_behind, Kernels.scale.stays_behind)
        self.assertFalse(hasattr(gufunc.GeneralizedUFunc, "__wrapped__"))

    def test_a_pickle_keeps_what_can_travel(self):
        for wrapper in self.ufuncs():
            twin = copy.copy(pickle.loads(pickle.dumps(wrapper)))
            self.assert_stands_in(twin)
            self.assertEqual((twin.__wrapped__(2, 5), twin.__wrapped__.__qualname__), (10, "Kernels.scale"))
            self.assertFalse(hasattr(twin, "stays_behind"))

    def test_a_wrapped_ufunc_is_still_called_as_a_ufunc(self):
        rounded = gufunc.vectorize(["i8(f8)"])(lambda value: value / 2)
        self.same(gufunc.vectorize(lambda value: rounded(value) + 0.5)(np.array([3.0])), np.array([1.5]))


class ChangedNumbers(Case):
    def test_each_row_has_its_own_copy(self):
        steps = np.arange(600).reshape(3, 200)
        for number in 7, np.int64(8), np.int8(9), 10:
            for given in steps, placed(steps):
                self.same(fetched(countdown(number, given)), int(number) - steps)
        self.assertEqual(countdown(5, 1), 4)
        self.same(countdown(5, steps[:0]), steps[:0])
        self.same(countdown(5, 1, out=np.zeros(3, int)), np.full(3, 4))

    @cpu_only
    def test_the_number_stays_weak(self):
        self.same(countdown(5, np.int32([1, 2])), np.int32([4, 3]))
        with self.assertRaises(OverflowError):
            countdown(2**40, np.int32([1, 2]))

    @cpu_only
    def test_an_array_without_dimensions_is_changed_in_place(self):
        left = np.array(5)
        self.assertEqual((countdown(left, 1), left), (4, 4))
        with self.assertRaisesRegex(ValueError, "is broadcast"):
            countdown(left, np.arange(3))

    @cpu_only
    def test_a_number_leaves_an_optional_dimension_absent(self):
        def totals(a, b, out):
            out[0] = sum({*a}) * len(a) + b.sum()

        ufunc = build(totals, "(f8[:], f8[:], f8[:])", "(n?),(m)->()", forceobj=True)
        self.same(ufunc(1.0, np.ones((5, 3))), np.full(5, 4.0))

    @cpu_only
    def test_other_ways_to_run(self):
        def through_a_method(left, step, out):
            left.fill(left[0] - step[0])
            out[0] = left[0]

        steps = np.arange(4)
        self.assertIn("4 of 4 rows agree", countdown.check(5, steps))
        self.assertEqual(countdown(5, np.ma.masked_equal(steps, 1)).tolist(), [5, None, 3, 2])
        for kernel, option in (count_down, {"target": "python"}), (through_a_method, {"forceobj": True}):
            self.same(build(kernel, "(i8[:], i8[:], i8[:])", "(),()->()", **option)(5, steps), 5 - steps)

    @cpu_only
    @needs("dask")
    def test_beside_a_dask_array(self):
        import dask.array as da

        self.same(countdown(5, da.arange(6, chunks=3)).compute(), 5 - np.arange(6))
