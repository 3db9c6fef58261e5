"""A few generated kernels, and proof that they can fail. `python -m tests.derive` checks more."""

import collections
import itertools
import unittest
from unittest import mock

from gufunc.derive.tapes import Tapes
from tests.support import cpu_only

try:
    from tests.derive import trials
    from tests.derive.tangles import tangle
except ModuleNotFoundError as error:
    raise unittest.SkipTest(f"needs {error.name}") from None


class GeneratedKernels(unittest.TestCase):
    def test_compiled(self):
        for case in itertools.islice(trials.generated(0), 1, 2):
            with self.subTest(case):
                self.assertGreater(trials.compile_and_run(trials.of_case(case), most=1)["runs"], 3)

    @cpu_only
    def test_interpreted(self):
        counts = collections.Counter()
        for case in *itertools.islice(trials.generated(1), 4), *map(tangle, range(3)):
            with self.subTest(case):
                counts += trials.interpret(trials.of_case(case))
        self.assertGreater(counts["tangents"], 100)

    @cpu_only
    def test_they_notice_a_missing_tape(self):
        with mock.patch.object(Tapes, "_overwritten", return_value=[]):
            with self.assertRaisesRegex(AssertionError, "not the transpose"):
                for seed in range(3):
                    trials.interpret(trials.of_case(tangle(seed)))
