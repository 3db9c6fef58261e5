"""Pickles that each release wrote still load and run. Their files are never rewritten."""

import pickle
import unittest
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

from gufunc.ufunc import PICKLE_FORMAT
from tests.calls.kernels import fetched, placed
from tests.support import cpu_only, needs


def stored(version):
    return pickle.loads(Path(__file__).with_name(f"format{version}.pickle").read_bytes())


class Format1(unittest.TestCase):
    def setUp(self):
        self.ufuncs = stored(1)

    def test_helpers_constants_and_errors(self):
        weigh = self.ufuncs["weigh"]
        self.assertEqual((weigh.__name__, weigh.__doc__, weigh.types), ("weigh", "A weighted sum.", ["f->f", "d->d"]))
        assert_array_equal(fetched(weigh(placed(np.array([[1.5, 2.5, 3.5]], "f4")))), np.float32([1882.5]), strict=True)
        with self.assertRaisesRegex(ValueError, "got -4") as caught:
            weigh(placed(np.array([-4.0, 0, 0])))
        self.assertEqual(type(caught.exception).__name__, "Negative")

    def test_layouts_inferred_types_and_methods(self):
        x = placed(np.array([1, 4, 9]))
        assert_array_equal(fetched(self.ufuncs["difference"](x)), [3, 5])
        self.assertEqual(self.ufuncs["total"](x), 14)
        self.assertEqual((self.ufuncs["add"].reduce(x), self.ufuncs["add"].identity), (14, 0))

    @cpu_only
    def test_kernels_outside_the_language(self):
        self.assertEqual(self.ufuncs["first"](np.array([(1.5, 4)], [("x", "f8"), ("n", "i4")])), 6)
        self.assertEqual(self.ufuncs["distinct"]([1.0, 2.0, 1.0]), 2)

    @cpu_only
    @needs("torch")
    def test_gradients(self):
        import torch

        x = torch.ones(3, requires_grad=True)
        (5 * self.ufuncs["total"](x)).backward()
        self.assertEqual(x.grad.tolist(), [5, 5, 5])


@cpu_only
class Current(unittest.TestCase):
    def test_the_format_has_a_stored_pickle(self):
        self.assertIn("weigh", stored(PICKLE_FORMAT))
