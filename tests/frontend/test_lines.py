"""Each statement knows the user's line, and the library function that it belongs to."""

import functools
import math
import unittest

import numpy as np

from gufunc.ir import walk
from gufunc.ir.nodes import For, While
from tests.frontend.harness import lowered
from tests.support import cpu_only

total = functools.partial(np.sum, axis=0)


def helper(a):
    for i in range(len(a)):
        a[i] = math.gcd(int(a[i]), 6)


def kernel(a, out):
    t = np.sort(a)
    t.sort()
    smooth = np.convolve(a, t, "same")
    out[:] = smooth * 2
    out[0] = np.median(a)
    out[1] = a @ t + np.linalg.norm(a) + max(a) + total(a)
    out[:] = np.maximum.accumulate(out)
    helper(out)


@cpu_only
class Lines(unittest.TestCase):
    def test_a_loop_has_the_name_of_the_outermost_library_function(self):
        found = {}
        for statement in walk.statements(lowered(kernel, [("f8", "n")], [("f8", "n")]).body):
            if isinstance(statement, For | While):
                found.setdefault(statement.line.text[:12], set()).add(statement.line.function)
        want = {
            "t = np.sort(": {"np.sort"},
            "t.sort()": {"np.sort"},
            "smooth = np.": {"np.convolve"},
            "out[:] = smo": {None},
            "out[0] = np.": {"np.median"},
            "out[1] = a @": {"np.matmul", "np.linalg.norm", "max", "np.sum"},
            "out[:] = np.": {"np.maximum.accumulate", None},
            "for i in ran": {None},
            "a[i] = math.": {"math.gcd"},
        }
        self.assertEqual(found, want)
