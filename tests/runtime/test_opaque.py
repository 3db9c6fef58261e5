"""Kernels that do not lower run whole through Numba, or are refused with the reason."""

import contextlib
import io
import unittest
from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal

from gufunc import CompileError, vectorize
from tests.support import TARGET, build, cpu_only, cuda_only

VV = "void(float64[:], float64[:])"
ITEM = np.dtype([("count", "i4"), ("price", "f8")], align=True)

# Under this, a kernel with no source is one that cannot be lowered, whatever it holds.
unrecovered = mock.patch("gufunc.frontend.source._recover", lambda code: None)


def without_source(text):
    names = {"np": np}
    exec(text, names)
    return names["kernel"]


def same(got, want):
    assert_array_equal(got, want, strict=True)


@unrecovered
class Running(unittest.TestCase):
    def test_helpers_scalars_defaults_and_any_strides(self):
        kernel = without_source(
            "def larger(p, q):\n"
            "    return max(p, q)\n"
            "def kernel(m, shift, flag, rows, peak, gain=2):\n"
            "    peak[0] = larger(m[0, 0], m[1, 1])\n"
            "    for i in range(m.shape[0]):\n"
            "        rows[i] += gain * m[i, -1] + shift[0] * flag\n"
        )
        f = build(kernel, "void(float32[:,:], float64[:], boolean, float64[:], float32[:])", "(m,n),(),()->(m),()")
        x = np.arange(120, dtype="f4").reshape(4, 5, 6)
        x[0, 0, 0] = x[1, 1, 1] = np.nan
        for m in (x, x[::-1, ::2, ::-2].transpose(0, 2, 1)):
            rows, peak = f(m, 0.5, True)
            same(rows, 2 * m[..., -1].astype("f8") + 0.5)
            same(peak, np.array([max(p, q) for p, q in zip(m[:, 0, 0], m[:, 1, 1])]))
        self.assertIn("compiles the kernel whole", f.explain(x, 0.5, True))

    def test_extremes_and_remainders_are_pythons(self):
        kernel = without_source(
            "def kernel(row, res):\n"
            "    res[0], res[1], res[2] = min(row), max(row[0], 0, row[1]), min((row[1], row[0]))\n"
            "    res[3], res[4] = row[0] % row[1], row[0] // row[1]\n"
        )
        x, want = np.array([[np.nan, 1], [1, np.nan], [-7, 0.1], [1e22, 3], [5, np.inf]]), np.zeros((5, 5))
        for row, res in zip(x, want):
            kernel(row, res)
        same(build(kernel, VV, "(n)->(5)")(x), want)

    def test_records_are_read_and_written_in_place(self):
        def settle(items, rate, bill):
            for item in items:
                bill[0] += item["count"] * item["price"] * rate[0]
                item["count"] = 0

        items, f = np.zeros((3, 4), ITEM), build(settle, None, "(n),(k)->()")
        items["count"], items["price"] = np.arange(12).reshape(3, 4), 1.5
        want, rate = (items["count"] * 3.0).sum(-1), np.broadcast_to(2.0, 1)
        same(f(items, rate, out=np.zeros(3)), want)
        self.assertFalse(items["count"].any())
        items.flags.writeable = False
        with self.assertRaisesRegex(ValueError, "writes to argument 0, which is read-only"):
            f(items, rate, out=np.zeros(3))

    @cpu_only
    def test_every_way_of_writing_to_an_input_is_seen(self):
        plain, records = np.ones(3), np.ones(3, ITEM)
        plain.flags.writeable = records.flags.writeable = False
        writes = [(plain, "a += 1"), (plain, "a.flat[0] = 2"), (plain, "np.ascontiguousarray(a)[0] = 2")]
        for a, line in [*writes, (records, "clear(a[0])")]:
            f = build(without_source(f"def clear(x): x.price = 0\ndef kernel(a, res): {line}"), None, "(n)->()")
            with self.subTest(line), self.assertRaisesRegex(ValueError, "writes to argument 0"):
                f(a, out=np.zeros(()))
        source = "def kernel(a, res):\n b = a.copy()\n b[0].price = 5\n res[0] = b[0]\n res[0].count = a[1].count + 1"
        self.assertEqual(build(without_source(source), None, "(n)->()")(records, np.zeros((), ITEM)).item(), (2, 5.0))

    def test_a_returned_value_gives_the_type(self):
        days = np.array(["2020-01-01", "2021-03-04"], "M8[D]")
        same(vectorize(target=TARGET)(lambda p, q: p - q)(days, days[0]), days - days[0])
        f = build(without_source("def kernel(row): return row[0] > 1, row[1] / 2"), None, "(n)->(),()")
        large, half = f(np.array([[1, 2], [3, 5]]))
        same(large, np.array([False, True]))
        same(half, np.array([1, 2.5]))

    @cpu_only
    def test_numba_allocates_prints_and_raises(self):
        kernel = without_source(
            "def kernel(row, res):\n"
            "    if row[0] < 0:\n"
            "        print(row)\n"
            "        raise KeyError('negative', row[0])\n"
            "    res[0] = len(np.unique(row)) + 1 // int(row[0])\n"
        )
        f, x = build(kernel, VV, "(n)->()"), np.zeros((300_000, 2))
        same(f(x), np.ones(300_000))
        x[200_000:, 0] = -np.arange(1, 100_001)
        with self.assertRaises(KeyError) as caught, contextlib.redirect_stdout(io.StringIO()) as text:
            f(x)
        self.assertEqual((caught.exception.args, text.getvalue()), (("negative", -1.0), f"{x[200_000]}\n"))

    @cpu_only
    def test_random_numbers_are_numbas(self):
        import numba

        def draw(row, res):
            res[0] = row[0] + np.random.random()

        numba.njit(lambda: np.random.seed(5))()
        got = build(draw, VV, "(n)->()")(np.zeros((200_000, 1)))
        same(got, np.random.RandomState(5).random_sample(200_000))

    @cpu_only
    def test_boundscheck(self):
        f = build(without_source("def kernel(row, res): res[0] = row[3]"), VV, "(n)->()", boundscheck=True)
        with self.assertRaises(IndexError):
            f(np.ones((2, 3)))


@unrecovered
class Refusals(unittest.TestCase):
    def refused(self, kernel, *expected, signature=VV, **options):
        with self.assertRaises(CompileError) as caught:
            build(kernel, signature, "(n)->()", **options)(np.ones((2, 3)))
        error = caught.exception
        for text in expected:
            self.assertIn(text, str(error))
        self.assertLess(len(str(error).splitlines()), 10)
        self.assertTrue(error.__cause__ is None and (error.__suppress_context__ or error.__context__ is None))

    def test_what_numba_lacks_too_quotes_the_line(self):
        def kernel(row, res):
            res[0] = len(open("file").read())

        self.refused(kernel, 'res[0] = len(open("file").read())', "Numba says")

    def test_a_function_that_is_missing_is_named_and_no_signature_is_asked_for(self):
        def kernel(row, res):
            res[0] = np.fft.hfft(row)[0]

        for signature in VV, None:
            with self.assertRaisesRegex(CompileError, "`np.fft.hfft` is not implemented for kernels") as caught:
                build(kernel, signature, "(n)->()")(np.ones((2, 3)))
            self.assertNotIn("ive a signature", str(caught.exception))

    def test_results_must_be_stored_and_typed(self):
        self.refused(without_source("def kernel(row, res): return row[0]"), "returns a value")
        self.refused(without_source("def kernel(row, res): res[0] = 1"), "Give a signature", signature=None)
        self.refused(without_source("def kernel(row, res): res[0] = 1"), "weak_scalars", weak_scalars=True)

    @cuda_only
    def test_what_cuda_lacks_quotes_the_line(self):
        def kernel(row, res):
            res[0] = len({row[0], row[1]})

        self.refused(kernel, "res[0] = len({row[0], row[1]})", "target='cpu'")

    @cuda_only
    def test_what_cuda_would_pass_over(self):
        raising = "def check(x):\n    assert x > 0\ndef kernel(row, res):\n    check(row[0])"
        self.refused(without_source(raising), "raise or assert")
        typed = "import numba\nwhole = numba.njit('i8(i8)')(lambda x: x)\ndef kernel(row, res): res[0] = whole(row[0])"
        self.refused(without_source(typed), "types that the helper")
        for option in ("strict", "boundscheck"):
            self.refused(without_source("def kernel(row, res): res[0] = 1"), f"{option}=True", **{option: True})
