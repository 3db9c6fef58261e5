"""The differential tests notice a lost schedule, and broken IR after any pass."""

import ast
import unittest
from pathlib import Path
from unittest import mock

from gufunc.analysis import loops
from gufunc.schedule.cpu import CpuChooser
from gufunc.schedule.cuda import CudaChooser
from gufunc.schedule.schedule import SERIAL
from gufunc.transform.memory import Inapplicable
from tests.differential import test_scans
from tests.differential.compare import Call
from tests.support import TARGET, cpu_only, run_python

# In a process of its own, which imports no more than a single test module or the fuzzer does.
BROKEN_PASS = """
from gufunc.ir.nodes import Break
from gufunc.transform import promote
from tests.differential import compare, data
from tests.transform import kernels

promote._holding = lambda body, *_: (*body, Break())
try:
    compare.agree(kernels.negated, "(n)->(n)", data.finite(2, 9), out="f4")
except AssertionError as error:
    print(error)
"""


class LostSchedules(unittest.TestCase):
    def failure_of_a_scan_test(self):
        """Nothing is compiled: the bits of a serial loop would be right."""
        with mock.patch.object(Call, "check"), self.assertRaises(AssertionError) as caught:
            test_scans.Scans().test_moving_window_of_a_width_for_each_row()
        return str(caught.exception)

    def test_a_scan_that_is_no_longer_matched(self):
        with mock.patch.object(loops, "_mark_scans", side_effect=loops.Serial("scans are off", None)):
            self.assertIn("the verdicts are 'serial', expected 'scan'", self.failure_of_a_scan_test())

    def test_a_schedule_that_no_longer_applies(self):
        chooser = CudaChooser if TARGET == "cuda" else CpuChooser
        program = chooser.program

        def only_serial(self, schedule):
            if schedule != SERIAL:
                raise Inapplicable("it is off")
            return program(self, schedule)

        with mock.patch.object(chooser, "program", only_serial):
            self.assertIn("do not apply, only ['serial']", self.failure_of_a_scan_test())

    @cpu_only
    def test_every_call_of_agree_names_its_verdicts(self):
        silent = [
            f"{path.name}:{node.lineno}"
            for path in sorted(Path(__file__).parent.glob("test_*.py"))
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "agree"
            if not any(keyword.arg in ("verdicts", None) for keyword in node.keywords)
        ]
        self.assertEqual(silent, [])


@cpu_only
class Verification(unittest.TestCase):
    def test_broken_ir_is_blamed_on_its_pass(self):
        self.assertIn("after promote.promote_scalars: there is no loop to leave", run_python("-c", BROKEN_PASS))
