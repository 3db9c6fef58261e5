"""Random graphs agree with NumPy."""

import unittest

from tests.fusion.graphs import check


class RandomGraphs(unittest.TestCase):
    def test_seeded_graphs_agree_with_numpy(self):
        for seed in range(14):
            with self.subTest(seed=seed):
                check(seed)
