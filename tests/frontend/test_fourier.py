"""Each way in which a length is factored, and what a plan keeps of them."""

import unittest

import numpy as np
from numpy.testing import assert_allclose

from gufunc.errors import OutsideLanguage
from gufunc.ir import walk
from gufunc.ir.nodes import Effect
from gufunc.ir.rooms import room_count
from gufunc.schedule.work import is_small
from tests.frontend.comparison import lowered, outcome
from tests.schedule import planning
from tests.support import cpu_only, emulator_only
from tests.transform.support import prepared

# Stages of 4, 2, 3 and 5, of larger primes, and Bluestein's method, for odd lengths and for halves of even ones.
LENGTHS = 1, 2, 3, 8, 15, 37, 49, 60, 74


@cpu_only
class Lengths(unittest.TestCase):
    def test_real_transforms_and_their_inverses(self):
        kernel = lowered("(lambda z: (z, np.fft.irfft(z, len(a))))(np.fft.rfft(a))", {"a": np.zeros(1)})
        for n in LENGTHS:
            with self.subTest(n=n):
                a = np.random.default_rng(n).normal(size=n)
                spectrum, again = outcome(kernel, [a]).results
                assert_allclose(spectrum, np.fft.rfft(a), 0, 1e-14)
                assert_allclose(again, a, 0, 1e-14)
                self.assertEqual((spectrum[0].imag, spectrum[-1].imag * (n % 2 == 0)), (0, 0))

    def test_a_plan_has_only_maps_and_only_the_arrays_of_its_length(self):
        def kernel(a, out):
            out[:] = np.fft.fft(a)

        buffers = []
        for n in 1000, 1009:
            row = prepared(kernel, "n -> n", "c16 c16", rows=8, n=n)
            inner = [loop for loop in walk.loops(row.body) if not any(walk.loops(loop.body))]
            self.assertEqual({row.verdicts[loop.counter].kind for loop in inner}, {"map"})
            self.assertFalse(any(isinstance(statement, Effect) for statement in walk.statements(row.body)))
            buffers.append(len(walk.written(row.body)))
        self.assertLess(*buffers, "only a large prime needs Bluestein's arrays")

    def test_a_few_rows_share_a_general_program_whose_scratch_has_bounds(self):
        kernel, cores = planning.lowered(lambda a: np.fft.fft(a), "n -> n", "c16 c16")
        self.assertTrue(is_small(kernel, planning.geometry(cores, 10, {"n": 1000}), cuda=False))
        self.assertEqual(room_count(kernel), 0)

    def test_what_is_not_supported_is_refused(self):
        for text in "np.fft.fft(a, out=a)", "np.fft.fft(a, norm='none')", "np.fft.fft(a, 2.5)", "np.hanning(2.5)":
            with self.subTest(text), self.assertRaises(OutsideLanguage):
                lowered(text, {"a": np.zeros(1, complex)})


@emulator_only
class Traffic(unittest.TestCase):
    def test_a_power_spectrum_stays_on_the_chip(self):
        import cupy
        import softgpu

        from benchmarks.gauge import bytes_requested
        from examples.spectra import in_numpy, power_spectrum, recordings

        _, signals = recordings(200, 1024)
        on_device = cupy.asarray(signals)
        with softgpu.count() as counts:
            power = power_spectrum(on_device)
        assert_allclose(power.get(), in_numpy(signals), atol=1e-8)
        self.assertLess(bytes_requested(counts) / (signals.nbytes + power.nbytes), 1.5)
