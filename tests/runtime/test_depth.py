"""Long chains and deep nests, from the source to the result."""

import pickle
import sys
import threading
import unittest

import numpy as np
from numpy.testing import assert_array_equal

from gufunc import CompileError, fuse
from gufunc.recursion import FRAMES, within_the_stack
from tests.support import build, cpu_only, define


def repeated(count, line):
    return "".join(line.format(k=k, indent="    " * k) for k in range(count))


class Kernels(unittest.TestCase):
    def same_as_python(self, source):
        kernel, limit = define(source), sys.getrecursionlimit()
        ufunc = pickle.loads(pickle.dumps(build(kernel, "float64(float64)", "()->()")))
        x = np.array([-1, 0, 3, 77.5, 109, 1000])
        assert_array_equal(ufunc(x), [kernel(value) for value in x])
        self.assertNotIn("compiles the kernel whole", ufunc.explain(x))
        self.assertEqual(sys.getrecursionlimit(), limit)

    def test_a_chain_of_elif_whose_tests_need_statements(self):
        self.same_as_python(
            "def kernel(x):\n    y = x\n    if x < 0:\n        y = -1.0\n"
            + repeated(110, "    elif (z := x - {k}) < 1:\n        y = z + {k}.5\n")
            + "    return y\n"
        )

    def test_a_long_sum_in_as_many_loops_as_python_allows(self):
        self.same_as_python(
            "def kernel(x):\n    y, n = 0, int(x)\n"
            + repeated(20, "{indent}    while y < n + {k}:\n")
            + f"{'    ' * 21}y += (1{repeated(250, ' + n')}) % 7 + 1\n    return float(y)\n"
        )

    @cpu_only
    def test_a_long_chain_in_a_fused_function(self):
        kernel = define("def kernel(x):\n    return x" + repeated(400, " + {k}.0"))
        ufunc = build(kernel, "float64(float64)", "()->()")
        self.assertRegex(fuse(lambda x: ufunc(x + 1) * 2, target="cpu").explain(np.ones(3)), r"\d kernels? on the CPU")


@cpu_only
class RecursionLimit(unittest.TestCase):
    def test_the_last_thread_to_leave_restores_it(self):
        limit, entered, may_leave = sys.getrecursionlimit(), threading.Event(), threading.Event()

        def other():
            with within_the_stack("other"):
                entered.set()
                may_leave.wait(60)

        thread = threading.Thread(target=other)
        with within_the_stack("first"):
            thread.start()
            entered.wait(60)
        during = sys.getrecursionlimit()
        may_leave.set()
        thread.join()
        self.assertEqual((during, sys.getrecursionlimit()), (max(limit, FRAMES), limit))

    def test_running_out_is_a_compile_error_and_no_crash(self):
        def endless(depth):
            return tuple(endless(each) for each in [depth + 1])

        limit = sys.getrecursionlimit()
        with self.assertRaisesRegex(CompileError, "`deep` is nested too deeply"), within_the_stack("deep"):
            endless(0)
        self.assertEqual(sys.getrecursionlimit(), limit)
