"""Kernels, ufuncs and checks that the tests of calls share. Sharing a ufunc shares its compiled code."""

import os
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

from tests.support import EMULATED, TARGET, build

VV = "void(float64[:], float64[:])"
VVV = "void(float64[:], float64[:], float64[:])"
MMM = "void(float64[:, :], float64[:, :], float64[:, :])"


def sum_row(row, out):
    """Adds up a row."""
    total = 0
    for i in range(row.shape[0]):
        total += row[i]
    out[0] = total


def add_noise(x):
    return x + np.random.random()


def dot_rows(a, b, out):
    total = 0
    for i in range(a.shape[0]):
        total += a[i] * b[i]
    out[0] = total


def multiply_matrices(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total


def copy_row(row, out):
    for i in range(row.shape[0]):
        out[i] = row[i]


def flip_row(row, out):
    for i in range(row.shape[0]):
        out[i] = row[row.shape[0] - 1 - i]


def scale_row(row, factor, out):
    for i in range(row.shape[0]):
        out[i] = row[i] * factor


def row_ends(row, first, last):
    first[0] = row[0]
    last[0] = row[row.shape[0] - 1]


def take_first(row, out):
    out[0] = row[0]
    row[0] = 0


row_sum = build(sum_row, VV, "(n)->()")
dot = build(dot_rows, VVV, "(n),(n)->()")
matmul = build(multiply_matrices, MMM, "(m?,k),(k,n?)->(m?,n?)")
flip = build(flip_row, VV, "(n)->(n)")
scale = build(scale_row, "void(float64[:], float64, float64[:])", "(n),()->(n)")
ends = build(row_ends, VVV, "(n)->(),()")
take = build(take_first, VV, "(n)->()")


def data(*shape, dtype="float64", seed=0):
    """Small whole numbers, so that sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(1, 10, size=shape).astype(dtype)


def placed(array):
    """A copy of `array` where the target under test runs."""
    if TARGET != "cuda":
        return np.array(array)
    import cupy

    return cupy.asarray(array)


def fetched(array):
    return array.get() if hasattr(array, "get") else array


class Case(unittest.TestCase):
    def tearDown(self):
        if EMULATED:
            import softgpu

            self.assertEqual(softgpu.clear_fault(), 0, "device fault")

    def same(self, got, want):
        """A NumPy result with the values, shape and dtype of `want`."""
        self.assertIsInstance(got, np.ndarray | np.generic)
        assert_array_equal(got, want, strict=True)

    def scripts(self, *bodies, **variables):
        """Runs each body as a script in a process of its own, in turn, in one folder."""
        root = str(Path(__file__).parents[2])
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), root]))
        header = f"import numpy as np\nfrom gufunc import guvectorize, vectorize\nTARGET = {TARGET!r}\n"
        with tempfile.TemporaryDirectory() as folder:
            for number, body in enumerate(bodies):
                script = Path(folder, f"step{number}.py")
                script.write_text(header + textwrap.dedent(body))
                environment = {**os.environ, "PYTHONPATH": path, **variables}
                done = subprocess.run(
                    [sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True, timeout=300
                )
                self.assertEqual(done.returncode, 0, done.stderr[-2000:])
                script.unlink()
