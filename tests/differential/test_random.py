"""A few random kernels, and proof that they can fail. `make fuzz` checks more."""

import os
import unittest
from unittest import mock

from gufunc.analysis import bins, loops
from tests.support import cpu_only, cuda_only

try:
    from tests.differential.generator import DIETS, Case, search
except ModuleNotFoundError as error:
    raise unittest.SkipTest(f"needs {error.name}") from None


class RandomKernels(unittest.TestCase):
    def test_every_schedule_agrees_with_njit(self):
        for diet in DIETS:
            with self.subTest(diet):
                search(Case.check, 0, shrink=False, diet=diet)

    @cpu_only
    def test_a_failure_shrinks(self):
        failures = []

        def dislike_branches(case):
            if "if " in case.source:
                failures.append(case.source)
                raise AssertionError("a branch")

        self.assertRaises(AssertionError, search, dislike_branches, 0)
        self.assertLess(len(failures[-1]), len(failures[0]))
        self.assertLessEqual(len(failures[-1].splitlines()), 8)


@cuda_only
@unittest.skipIf(os.environ.get("SOFTGPU_REVERSE") == "1", "the forward pass shows it")
class Sensitivity(unittest.TestCase):
    """With one check of legality switched off, random kernels soon give wrong results."""

    def caught(self, module, check, *families):
        with mock.patch.object(module, check, return_value={}), self.assertRaisesRegex(AssertionError, "differ"):
            for seed in range(5):
                search(Case.check, seed, families, shrink=False)

    def test_iterations_that_meet_in_an_element(self):
        self.caught(bins, "conflicts", "near-misses", "groups")

    def test_a_loop_that_ends_early(self):
        self.caught(loops, "_refuse_effects", "exits")

    def test_a_fold_whose_running_value_is_used(self):
        self.caught(loops, "_mark_scans", "scans")
