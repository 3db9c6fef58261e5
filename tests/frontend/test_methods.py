"""Bound methods and callable objects as kernels."""

import functools
import inspect
import pickle
import types
import unittest
from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal

from gufunc import CompileError, vectorize
from gufunc.frontend import capture
from gufunc.ir.interpret import interpret
from tests.frontend.harness import lowered
from tests.support import TARGET, build, cpu_only


class Sensor:
    unit = 10.0

    def __init__(self, gain):
        self.gain, self.taps, self.limits = gain, np.array([1.0, 2.0]), types.SimpleNamespace(top=50.0)
        self.__offset = 0.5

    @property
    def scale(self):
        return self.gain * self.unit

    def convert(self, reading, shift=0.0):
        """Volts."""
        return min(reading * self.scale + shift, self.limits.top)

    def offset(self, reading):
        return reading + self.__offset

    def __call__(self, row, out):
        for i in range(len(row)):
            out[i] = self.convert(row[i]) * self.taps[i % 2]

    @classmethod
    def in_units(cls, reading):
        return reading * cls.unit

    def endless(self, reading):
        return self.endless(reading)

    halved = lambda self, reading: reading * self.gain / 2  # noqa: E731


def value_of(kernel, x=2.0):
    interpret(lowered(kernel, [("f8", "")], [("f8", "")]), [np.array(x), out := np.zeros(())])
    return out


class Running(unittest.TestCase):
    def test_a_callable_object_is_read_once_and_pickles(self):
        sensor = Sensor(2.0)
        f = build(sensor, "void(f8[:], f8[:])", "(n)->(n)")
        sensor.gain, sensor.taps[1], sensor.limits.top = 100.0, 0, 0
        for each in f, pickle.loads(pickle.dumps(f)):
            assert_array_equal(each(np.array([[1.0, 2, 3]])), [[20, 80, 50]])
        self.assertEqual((f.__name__, list(inspect.signature(f).parameters)), ("Sensor", ["row", "out"]))

    @cpu_only
    def test_each_instance_has_its_own_ufunc(self):
        bare = vectorize(Sensor(1.0).convert, target=TARGET)
        two_inputs = vectorize(["f8(f8, f8)"], target=TARGET)(Sensor(3.0).convert)
        self.assertEqual((bare(1.0), two_inputs(1.0, 0.5)), (10, 30.5))
        self.assertEqual((bare.__name__, bare.__doc__, bare.nin), ("convert", "Volts.", 1))


@cpu_only
class Lowering(unittest.TestCase):
    def test_kinds_of_method(self):
        sensor = Sensor(2.0)
        kernels = [sensor.convert, sensor.offset, Sensor.in_units, sensor.halved]
        self.assertEqual(list(map(value_of, kernels)), [40, 2.5, 20, 2])

    def test_a_local_class_and_its_closure(self):
        shift = 1.0

        class Scaler:
            def __call__(self, /, x):
                return sum([x * each for each in self.factors if each > self.least]) + shift

        scaler = Scaler()
        scaler.factors, scaler.least = np.array([1.0, 2.0, 3.0]), 1
        self.assertEqual(value_of(scaler), 11)
        self.assertEqual(vectorize(scaler).nin, 1)
        self.assertEqual(pickle.loads(pickle.dumps(capture(scaler))).function(2.0), 11)

    def test_a_class_with_no_source(self):
        names = {}
        exec("class Gain:\n    by = 3\n    def __call__(self, x):\n        return x * self.by", names)
        self.assertEqual(value_of(names["Gain"]()), 6)

    def test_another_python_loads_the_pickle(self):
        sensor = Sensor(2.0)
        stored = pickle.dumps([capture(sensor.convert), capture(sensor.halved)])
        with mock.patch("sys.version_info", (3, 99)):
            self.assertEqual([each.function(2.0) for each in pickle.loads(stored)], [40, 2])

    def test_a_method_cannot_recurse_or_change_its_instance(self):
        class Counter:
            count = 0

            def __call__(self, x):
                self.count = x
                return self.count

        self.assertRaisesRegex(CompileError, "recursive", value_of, Sensor(1.0).endless)
        self.assertRaisesRegex(CompileError, "`self.count` cannot be assigned", value_of, Counter())

    def test_what_is_no_kernel(self):
        for given in Sensor, np.sin, np.vectorize(abs), vectorize(lambda x: x), functools.partial(max, 0), [].append:
            with self.subTest(given), self.assertRaisesRegex(TypeError, "a kernel is a Python function"):
                build(given, None, "()->()")
        with self.assertRaisesRegex(TypeError, "no parameter for `self`"):
            capture(types.MethodType(lambda *args: args[1], Sensor(1.0)))
