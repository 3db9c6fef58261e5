"""The CPU's own elementary functions: their errors against a wider type, special values, and vectors against tails."""

import cmath
import math
import unittest
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose

from gufunc.backend import cpu, native
from gufunc.backend.elementary import FUNCTIONS
from gufunc.ir.nodes import Break, If
from gufunc.ir.ops import VECTOR_MATH, const, op
from tests.backend import programs
from tests.support import build, cpu_only

# In ulp, as docs/running.md states them.
BOUNDS = {"exp": 1.3, "expm1": 1.6, "log": 1.1, "log1p": 1.1, "sin": 1.7, "cos": 1.7, "tanh": 1.4, "erf": 1.4}
WIDER = {np.float32: np.float64, np.float64: np.longdouble}
SAMPLES = 10_000


def wide_erf(x):
    """From the series whose terms are all positive, which rounding cannot hurt."""
    x = np.clip(x, -6.5, 6.5)
    total = np.ones_like(x)
    for n in range(130, 0, -1):
        total = 1 + total * 2 * x * x / (2 * n + 1)
    return total * np.exp(-x * x) / np.sqrt(np.arctan(x.dtype.type(1))) * x


def exact(name, x):
    return (wide_erf if name == "erf" else getattr(np, name))(x.astype(WIDER[x.dtype.type]))


def errors(got, wide):
    """In ulp of the exact result. Anything but a match is an infinite error where that is no finite float."""
    limits, rounded = np.finfo(got.dtype), wide.astype(got.dtype)
    exponent = np.frexp(np.maximum(abs(wide), limits.smallest_normal))[1] - 1 - limits.nmant
    found = np.nan_to_num(np.ldexp(abs(got - wide), -exponent), nan=np.inf, posinf=np.inf)
    same = (got == rounded) | np.isnan(got) & np.isnan(rounded)
    return np.where(same & ~np.isfinite(rounded), 0, found)


def arguments(dtype, count, seed=0):
    """Random bits, ordinary magnitudes, and the neighbours of the places where a formula changes or cancels."""
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    ends = np.log([float(limits.max), float(limits.smallest_normal), float(limits.smallest_subnormal)])
    turns = np.concatenate([np.arange(1, 100), np.rint(2 ** rng.uniform(7, 34, 300))]) * (np.pi / 2)
    halves = np.arange(1, 120) * (math.log(2) / 2)
    places = [0.25, 0.5, 0.625, 0.75, 1, 1.5, 2, 6, 20, 2**17, 2**32, limits.eps / 4, limits.tiny, limits.max]
    words = abs(np.concatenate([places, ends, turns, halves])).astype(dtype).view(f"i{limits.bits // 8}")
    sizes = [
        np.frombuffer(rng.bytes(count * limits.bits // 8), dtype),
        rng.uniform(0, 2, count),
        rng.uniform(0, 7, count),
        rng.uniform(0, -ends[2] + 5, count),
        2 ** rng.uniform(-60, 60, count),
        limits.smallest_subnormal * np.rint(2 ** rng.uniform(0, limits.nmant + 2, count // 10)),
        (words[:, None] + np.arange(-2, 3, dtype=words.dtype)).view(dtype).ravel(),
        [0, np.inf, np.nan],
    ]
    x = np.concatenate([np.asarray(each).astype(dtype) for each in sizes])
    return rng.permutation(np.concatenate([x, -x]))


def outputs(names, x, scalar=False):
    """Each function of each element, from one loop. A way out of the loop, which is never taken, keeps it scalar."""
    results = {name: np.empty_like(x) for name in names}
    element = programs.load("x", programs.COUNTER, x.dtype)
    body = [programs.store(name, programs.COUNTER, op(name, element)) for name in names]
    if scalar:
        body.append(If(op("eq", element, const(-12345.678, x.dtype)), (Break(),)))
    plan = programs.run([programs.loop(len(x), *body)], {"x": x, **results})
    return results, plan.listing


def bits(values):
    return np.where(np.isnan(values), np.nan, values).tobytes()


@cpu_only
class Elementary(unittest.TestCase):
    def setUp(self):
        self.enterContext(np.errstate(all="ignore"))

    def check_bound(self, name, x, got):
        if np.finfo(WIDER[x.dtype.type]).nmant == np.finfo(x.dtype).nmant:
            self.skipTest("long double is no wider than float64 here")
        wide = exact(name, x)
        found = errors(got, wide)
        self.assertLess(found.max(), BOUNDS[name], f"at {x[found.argmax()]!r}")
        special = np.isinf(x) | (x == 0) | (wide == 0)
        self.assertEqual(bits(got[special]), bits(wide[special].astype(x.dtype)))

    @unittest.skipUnless(native.has_fma(), "the processor has no fused multiply-add")
    def test_each_keeps_its_bound_and_gives_the_same_bits_in_vectors_and_alone(self):
        self.assertEqual((set(BOUNDS), set(FUNCTIONS)), (VECTOR_MATH, VECTOR_MATH))
        for dtype in WIDER:
            x = arguments(dtype, SAMPLES)
            (together, listing), (alone, _) = outputs(FUNCTIONS, x), outputs(FUNCTIONS, x, scalar=True)
            self.assertRegex(str(cpu.optimised(listing)), r"call .*@llvm\.fma\.v\d+f")
            for name in FUNCTIONS:
                with self.subTest(name=name, dtype=dtype):
                    self.assertEqual(bits(together[name]), bits(alone[name]))
                    self.check_bound(name, x, together[name])

    def test_exp_keeps_its_bound_without_fused_multiply_adds(self):
        self.enterContext(mock.patch.object(native, "has_fma", return_value=False))
        self.enterContext(mock.patch.object(native, "processor", return_value=(*native.processor()[:2], "")))
        for dtype in WIDER:
            x = arguments(dtype, SAMPLES)
            results, listing = outputs(["exp", "log"], x)
            self.assertNotIn("llvm.fma", str(cpu.optimised(listing)))
            for name, got in results.items():
                self.check_bound(name, x, got)

    def test_huge_angles_under_a_condition_in_several_launches_and_beside_cmath(self):
        def waves(a, out, total):
            total[0] = 0
            for i in range(len(a)):
                if a[i] > 0:
                    total[0] += math.sin(a[i])
            for i in range(len(a)):
                out[i] = math.cos(a[i]) + math.sin(a[i]) * total[0]

        def turned(a, out):
            out[0] = math.sin(a[0]) + cmath.sqrt(a[1] + 0j).imag

        x = np.random.default_rng(0).normal(size=600_000) * np.resize([1, 1, 1, 1, 1, 1e10, 1e300], 600_000)
        out, total = build(waves, "void(f8[:], f8[:], f8[:])", "(n)->(n),()")(x)
        assert_allclose(total, np.sin(x[x > 0]).sum(), rtol=1e-11)
        assert_allclose(out, np.cos(x) + np.sin(x) * total, atol=1e-10)
        rows = x[:700].reshape(-1, 2)
        wanted = np.sin(rows[:, 0]) + np.sqrt(rows[:, 1] + 0j).imag
        assert_allclose(build(turned, "void(f8[:], f8[:])", "(n)->()")(rows), wanted, rtol=1e-13, atol=1e-15)
