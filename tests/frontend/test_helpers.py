import collections
import enum
import functools
import types
import unittest

import numba
import numba.extending
import numpy as np
from numpy.testing import assert_array_equal

import gufunc
from gufunc.errors import OutsideLanguage
from tests.frontend.harness import agree, data, lowered
from tests.support import TARGET, build, cpu_only, cuda_only

TABLE = np.array([1.0, 10.0, 100.0])
SETTINGS = collections.namedtuple("Settings", "gain taps")(3, (0.25, 0.5))
LOOKUP = {"offset": 2.5, "order": [2, 0, 1]}


class Mode(enum.IntEnum):
    FAST = 2


def square(x):
    return x * x


def cube(x):
    return x * square(x)


def weighted(a, weights=TABLE, *, power=1):
    total = 0.0
    for x, w in zip(a, weights):
        total += w * x**power
    return total


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args, **keywords):
        return function(*args, **keywords)

    return wrapper


class Helpers(unittest.TestCase):
    def test_a_helper_is_generic(self):
        ufunc = build(lambda x: cube(x), None, "()->()")
        for dtype in (np.float32, np.float64):
            assert_array_equal(ufunc(np.array([2, 3], dtype)), np.array([8, 27], dtype), strict=True)

    def test_helpers_and_constants_however_they_are_reached(self):
        tools = types.ModuleType("tools")
        tools.inner = types.ModuleType("inner")
        tools.inner.cube, tools.SCALE = cube, 4
        shift, squares = 0.5, functools.partial(weighted, power=2)
        jitted, decorated = numba.njit(lambda x: x * x + 1), passing_on(weighted)

        def results(a):
            def nudge(x, by=a[0]):
                return x + by + shift + later

            later = a[1]
            return (
                weighted(a),
                weighted(a, a, power=3),
                tools.inner.cube(a) * tools.SCALE,
                nudge(a),
                squares(a),
                jitted(a[0]),
                decorated(a, power=2),
                (lambda f: f(2.0))(cube),
                TABLE[int(a[0]) % 3],
                Mode.FAST * a[0],
                SETTINGS.gain * SETTINGS.taps[1],
                a[LOOKUP["order"]] + LOOKUP["offset"],
            )

        agree(results, "(n)", [data(3, 5)])

    def test_declared_types_of_a_jitted_helper_are_honoured(self):
        truncated = numba.njit("i8(i8)")(lambda x: x)
        either = numba.njit(["f4(f4)", "f8(f8)"])(lambda x: x * 0.1)

        @numba.njit(locals={"total": numba.int32})
        def whole(a):
            total = 0
            for x in a:
                total += x
            return total * 1

        def results(a):
            return (
                truncated(a[0]),
                np.float64(either(np.float32(a[0]))),
                either(a[0]),
                whole(a),
                numba.float32(a[1]) * 1.0,
            )

        def oracle(a):
            return *results(a)[:-1], np.float64(np.float32(a[1]))

        agree(results, "(n)", [np.array([[2.7, 0.1, 1.9]])], oracle=oracle, rtol=1e-15)

    @cpu_only
    def test_the_body_of_an_overloaded_stub_is_not_its_code(self):
        def stub(x):
            return -1.0

        numba.extending.overload(stub)(lambda x: lambda x: x + 1)
        with self.assertRaises(OutsideLanguage):
            lowered(lambda x: stub(x), [("f8", "")], [("f8", "")])
        assert_array_equal(build(lambda x: stub(x), None, "()->()")(np.ones(2)), [2, 2])

    @cuda_only
    def test_device_function(self):
        from numba import cuda

        twice = cuda.jit(device=True)(lambda x: 2 * x)
        assert_array_equal(build(lambda a: twice(a[0]), None, "(n)->()")(np.ones((2, 3))), [2, 2])

    def test_other_ufuncs(self):
        @gufunc.guvectorize("(n),()->(n)", target=TARGET)
        def scaled(a, by, out):
            for i in range(len(a)):
                out[i] += a[len(a) - 1 - i] * by

        @gufunc.guvectorize(["void(int64[:], int64[:], int64[:])"], "(n),()->()", target=TARGET)
        def above(a, level, out):
            out[0] = (a > level[0]).sum()

        @numba.guvectorize(["void(float64[:], float64[:])"], "(n)->(n)")
        def backwards(a, out):
            out[:] = a[::-1]

        ramp = gufunc.vectorize(target=TARGET)(lambda x, y: x if x > y else y / 2)
        single = numba.vectorize(["float32(float64)"])(lambda x: x / 3)

        def results(m):
            filled = np.ones(m.shape)
            scaled(m, 2.0, filled)
            backwards(m[0], m[0])
            return filled, m, scaled(m[1], m[:2, 0]), above(m.astype(np.int8), 0), ramp(m, m[0]), single(m[1])

        agree(results, "(m,n)", [data(2, 5, 6)])
