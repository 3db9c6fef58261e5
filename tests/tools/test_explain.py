"""`explain(..., source=False)` is short and compiles nothing, on ufuncs, fused functions and lazy results."""

import functools
import unittest
from unittest import mock

import numpy as np

from gufunc import fuse, lazy, prepare
from gufunc.backend import build as machine_code
from tests.calls.kernels import placed
from tests.support import TARGET, build, cpu_only


def spread(a, out):
    total = 0.0
    for x in a:
        total += x
    mean = total / len(a)
    for i in range(len(a)):
        out[i] = a[i] - mean


def logistic(a, out):
    for x in a:
        out[0] = x * out[0] * (1 - out[0]) + x


centre, chaos = build(spread, None, "(n)->(n)"), build(logistic, None, "(n)->()")


def chain(a):
    b = a - a.mean(0)
    c = b / np.sqrt((b * b).sum(1, keepdims=True))
    return chaos(c - c.max(0)).sum()


def rows():
    return placed(np.ones((400, 500), np.float32))


class Short(unittest.TestCase):
    def setUp(self):
        for name in "for_cpu", "for_cuda":
            self.enterContext(mock.patch.object(machine_code, name, side_effect=AssertionError("it compiled")))

    def test_a_ufunc_keeps_its_verdicts_and_launches(self):
        text = centre.explain(rows(), source=False)
        self.assertIn("`for x in a:`: fold: sum in 'total'", text)
        self.assertRegex(text, r"float64 arithmetic on float32 data \(the first of 3 such lines\)")
        self.assertEqual(text.count("float64 arithmetic"), 1)
        self.assertRegex(text.splitlines()[-1], r"^launch 1: \d+ (blocks of|tasks? on) \d+ threads?$")
        self.assertLessEqual(len(text.splitlines()), 12)

    def test_a_chain_of_several_kernels_fits_on_a_screen_and_shows_what_is_serial(self):
        text = fuse(chain, target=TARGET).explain(rows(), source=False)
        self.assertRegex(text, r"^chain: [4-9] kernels on")
        self.assertEqual(text.count("\nkernel "), text.count("\n  schedule: "))
        self.assertIn("split here: ", text)
        self.assertIn("`for x in a:`: serial", text)
        self.assertLessEqual(len(text.splitlines()), 24)
        self.assertEqual("chain: " + chain(lazy(rows())).explain(target=TARGET, source=False), text)

    def test_source_is_true_or_false(self):
        for explain in functools.partial(centre.explain, rows()), functools.partial(fuse(abs).explain, rows()):
            with self.assertRaisesRegex(TypeError, "source= must be True or False, not 'no'"):
                explain(source="no")


@cpu_only
class Default(unittest.TestCase):
    def test_it_ends_with_the_code(self):
        x = np.ones(3)
        prepared = prepare(lazy(x) + 1)
        for explain in [
            functools.partial(centre.explain, x),
            functools.partial(fuse(lambda a: a + 1).explain, x),
            (lazy(x) + 1).explain,
            prepared.explain,
        ]:
            self.assertEqual(explain(), explain(source=True))
            self.assertIn("\ndef ", explain())
            self.assertNotIn("\ndef ", explain(source=False))

    def test_a_fused_function_keeps_its_own_source_keyword(self):
        def named(a, source=True):
            return a + 1 if source else a * 2

        def collected(a, **options):
            return named(a, **options)

        @functools.wraps(named)
        def decorated(*args, **keywords):
            return named(*args, **keywords)

        for function in named, collected, decorated:
            with self.subTest(function.__code__.co_name):
                text = fuse(function).explain(np.ones(3), source=False)
                self.assertIn("kernel 1: multiply\n", text)
                self.assertIn("\ndef ", text)

    def test_source_is_explains_own_once_the_function_has_its_argument(self):
        double, x = fuse(lambda source: source * 2), np.ones(3)
        self.assertIn("\ndef ", double.explain(source=x))
        self.assertNotIn("\ndef ", double.explain(x, source=False))
