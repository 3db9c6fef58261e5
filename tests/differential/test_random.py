"""A few random kernels. `python -m tests.differential` checks more."""

import unittest

from tests.differential.generator import Case

SEEDS = range(6)


class RandomKernels(unittest.TestCase):
    def test_every_schedule_agrees_with_njit(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                self.assertTrue(Case(seed).check())
