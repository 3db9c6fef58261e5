"""A kernel without source gives what it gives from a file."""

import ast
import pickle
import unittest
from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal

from benchmarks import everyday, workloads
from gufunc import CompileError, guvectorize
from gufunc.frontend import capture, source
from gufunc.frontend.lower import lower
from gufunc.ufunc import dispatcher_of
from tests.support import build, cpu_only, run_python
from tests.transform.support import plain

PEAK = """
def is_gap(x):
    return x != x

def kernel(a, out):
    if not a.size:
        raise ValueError(f"{a.size} values")
    best, found = a.dtype.type(0), False
    for x in a.flat:
        if x > best or (not found and not is_gap(x)):
            best, found = x, True
    if found:
        out[0] = best
    else:
        out[0] = np.nan
"""


def typed_in(text):
    names = {"np": np}
    exec(text, names)
    return names["kernel"]


@cpu_only
class Lowering(unittest.TestCase):
    def test_every_workload_lowers_as_from_its_file(self):
        for workload in workloads.WORKLOADS + everyday.WORKLOADS:
            dispatcher = dispatcher_of(workload.build(guvectorize, target="cpu"))
            routine = dispatcher.routine(dispatcher.overloads[0])
            with mock.patch.object(source, "_search", return_value=None):
                hidden = capture(workload.kernel)
            with self.subTest(workload.name):
                self.assertTrue(hidden.root.source.numbers)
                self.assertEqual(plain(lower(hidden, routine.interface)), plain(routine.lowered))

    def test_an_error_quotes_the_recovered_line(self):
        kernel = typed_in("def kernel(a, out):\n\n    total = a.sum()\n    out = total*2\n")
        with self.assertRaisesRegex(CompileError, r'File "<string>", line 4\n    out = total \* 2\n'):
            build(kernel, None, "(n)->()")(np.ones(3))

    def test_what_cannot_be_recovered_says_so(self):
        with self.assertRaisesRegex(CompileError, "source of `kernel` is not available, and cannot be recovered"):
            build(typed_in("def kernel(a, out):\n    out[0] = len({a[0]})"), None, "(n)->()")(np.ones(3))

    def test_a_kernel_from_a_file_does_not_load_the_decompiler(self):
        script = "import sys, gufunc.frontend, tests.calls.kernels as k; gufunc.frontend.capture(k.sum_row); "
        self.assertEqual(run_python("-c", script + "print('gufunc.frontend.decompile' in sys.modules)"), "False\n")

    def test_another_python_loads_the_pickle(self):
        stored = pickle.dumps(capture(typed_in(PEAK)))
        with mock.patch("sys.version_info", (3, 99)):
            loaded = pickle.loads(stored)
        loaded.function(np.array([np.nan, -2, -3]), out := np.zeros(1))
        self.assertEqual((out[0], loaded.root.line.number), (-2, 5))


class Running(unittest.TestCase):
    def test_a_kernel_built_from_a_tree_is_scheduled_raises_and_pickles(self):
        module = ast.parse(PEAK)
        for node in ast.walk(module):
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript):
                node.targets = [ast.Subscript(ast.Name("out", ast.Load()), ast.Constant(0), ast.Store())]
        kernel = typed_in(compile(ast.fix_missing_locations(module), "<ast>", "exec"))
        f = pickle.loads(pickle.dumps(build(kernel, "void(i8[:], i8[:])", "(n)->()")))
        x = 2**60 + np.random.default_rng(0).integers(0, 100, (5, 40))
        assert_array_equal(f(x), x.max(-1), strict=True)
        self.assertNotIn("whole", f.explain(x, source=False))
        with self.assertRaisesRegex(ValueError, "0 values"):
            f(x[:, :0])
