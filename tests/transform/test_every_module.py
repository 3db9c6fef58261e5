"""No transformation goes without a test of its own."""

import unittest

from tests.support import ROOT, cpu_only


@cpu_only
class EveryModule(unittest.TestCase):
    def test_each_has_a_test_module(self):
        modules = {path.name for path in ROOT.glob("gufunc/transform/[!_]*.py")}
        self.assertTrue(modules)
        self.assertEqual({name for name in modules if not (ROOT / "tests/transform" / f"test_{name}").exists()}, set())
