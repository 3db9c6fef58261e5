"""Scratch on the chip: eliminations, scatters and gathers."""

import unittest

import numpy as np

from gufunc.schedule.schedule import Kind
from tests.differential.compare import BINNED, Call
from tests.differential.data import awkward, finite
from tests.support import cuda_only


def eliminate(a, b, out):
    """With row swaps. Half of `out` is left alone."""
    n = len(b)
    m, x = a.copy(), b.copy()
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            if abs(m[i, k]) > abs(m[best, k]):
                best = i
        for j in range(n):
            m[k, j], m[best, j] = m[best, j], m[k, j]
        x[k], x[best] = x[best], x[k]
        for i in range(k + 1, n):
            for j in range(k + 1, n):
                m[i, j] = m[i, j] * 0.5 - m[i, k] * m[k, j]
            x[i] -= m[i, k] * x[k]
    for i in range(0, n, 2):
        out[i] = x[i] + m[i, n - 1]


class Scratch(unittest.TestCase):
    @cuda_only
    def test_an_elimination_in_registers_and_in_shared_memory(self):
        for n, order, kind in (3, "C", Kind.STAGED), (7, "F", Kind.RESIDENT):
            inputs = awkward(37, n * n).reshape(37, n, n), finite(37, n)
            call = Call(eliminate, "(n,n),(n)->(n)", inputs, "f4", order, strict=True)
            (default,) = call.check_schedules(most=1)
            self.assertEqual(default.kind, kind)

    def test_a_scatter_with_repeats_and_gaps(self):
        def kernel(a, place, out):
            for i in range(len(a)):
                if a[i] != 0:
                    out[-place[i]] = a[i]

        places = np.random.default_rng(0).integers(0, 100, (5, 100))
        call = Call(kernel, "(n),(n)->(n)", (awkward(5, 100), places), "f4")
        call.check_schedules(most=2)
        call.expect("map group-by", BINNED)
