"""Random graphs agree with NumPy."""

import unittest

from tests.fusion.graphs import check
from tests.support import cpu_only


class RandomGraphs(unittest.TestCase):
    def test_seeded_graphs_agree_with_numpy(self):
        for seed in range(10):
            with self.subTest(seed=seed):
                check(seed)

    @cpu_only
    def test_every_value_agrees_with_numpy_without_compiling(self):
        for seed in range(100):
            with self.subTest(seed=seed):
                check(seed, "python")
