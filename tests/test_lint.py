import unittest

from tests.support import cpu_only, needs, run_python


@cpu_only
class Lint(unittest.TestCase):
    @needs("ruff")
    def test_ruff_accepts_all_code(self):
        self.assertIn("All checks passed", run_python("-m", "ruff", "check", "."))

    @needs("mypy")
    def test_mypy_accepts_the_package(self):
        self.assertIn("Success", run_python("-m", "mypy", "gufunc"))
