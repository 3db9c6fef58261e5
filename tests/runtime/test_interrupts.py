"""Ctrl-C while the compiler and its libraries are imported."""

import signal
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from gufunc.interrupts import load_module, whole_imports
from tests.runtime.children import Children
from tests.support import cpu_only


@cpu_only
class Postponing(unittest.TestCase):
    def setUp(self):
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.object(sys, "path", [str(self.folder), *sys.path]))

    def module(self, name, *lines):
        (self.folder / f"{name}.py").write_text("\n".join(["import signal", *lines]))
        self.addCleanup(sys.modules.pop, name, None)
        return name

    def test_an_import_ends_before_its_interrupt_is_delivered(self):
        name = self.module("pressed", *["signal.raise_signal(signal.SIGINT)"] * 2, "whole = True")
        with self.assertRaises(KeyboardInterrupt), whole_imports():
            load_module(name)
            self.fail("the interrupt waited for more than its import")
        self.assertTrue(sys.modules[name].whole)
        self.assertIs(signal.getsignal(signal.SIGINT), signal.default_int_handler)

    def test_any_other_interrupt_is_delivered_at_once_even_if_the_caller_is_being_imported(self):
        name = self.module(
            "caller",
            "from gufunc.interrupts import whole_imports",
            "with whole_imports():",
            "    signal.raise_signal(signal.SIGINT)",
            "    signal.went_on = True",
        )
        with self.assertRaises(KeyboardInterrupt):
            __import__(name)
        self.assertNotIn("went_on", vars(signal))

    def test_an_interrupt_in_a_finaliser_is_not_lost(self):
        class Pressing:
            def __del__(self):
                signal.raise_signal(signal.SIGINT)

        with mock.patch.object(sys, "unraisablehook"), self.assertRaises(KeyboardInterrupt), whole_imports():
            Pressing()

    def test_a_handler_of_the_program_gets_the_interrupt(self):
        seen = []
        signal.signal(signal.SIGINT, lambda number, frame: seen.append(sys.modules["handled"].whole))
        load_module(self.module("handled", "signal.raise_signal(signal.SIGINT)", "whole = True"))
        self.assertEqual(seen, [True])


class FirstCall(Children):
    def test_an_interrupt_in_every_import_is_delivered_and_leaves_the_next_call_working(self):
        printed = self.child(
            """
            import signal
            seen, presses, caught = set(), [], 0

            def press(event, arguments):
                if event == "import" and arguments[0] not in seen:
                    seen.add(arguments[0])
                    presses.append(arguments[0])
                    signal.raise_signal(signal.SIGINT)

            def whole(row, res):
                res[0] = complex(row[0]).conjugate().real + row.view(np.int64).ndim

            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.addaudithook(press)
            for kernel in (total, whole):
                while True:
                    presses.clear()
                    try:
                        result = guvectorize(VV, "(n)->()", target=TARGET, cache=False)(kernel)([1.0, 2.0])
                    except KeyboardInterrupt:
                        caught += 1
                    else:
                        break
                print(result, presses)
            print("numba.core.decorators" in seen, caught > 2)
            """
        )
        self.assertEqual(printed, "3.0 []\n2.0 []\nTrue True\n")
