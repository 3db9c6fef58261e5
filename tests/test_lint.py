import unittest

import numpy as np

from tests.support import cpu_only, needs, run_python


@cpu_only
class Lint(unittest.TestCase):
    @needs("ruff")
    def test_ruff_accepts_all_code(self):
        self.assertIn("All checks passed", run_python("-m", "ruff", "check", "."))

    @needs("mypy")
    @unittest.skipIf(np.lib.NumpyVersion(np.__version__) < "2.4.0", "the type stubs of older NumPy lack names")
    def test_mypy_accepts_the_package(self):
        self.assertIn("Success", run_python("-m", "mypy", "gufunc"))
