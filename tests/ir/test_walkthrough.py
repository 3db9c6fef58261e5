"""The kernel that the manual walks through the stages has the text that the manual shows."""

import re
import unittest
from unittest import mock

from gufunc.ir import passes
from gufunc.ir.text import text
from tests.schedule.planning import arranged
from tests.support import ROOT, cpu_only, define


@cpu_only
class Walkthrough(unittest.TestCase):
    maxDiff = None

    def test_each_stage(self):
        page = (ROOT / "docs/architecture.md").read_text()
        (source,) = re.findall(r"^```python\n(def positive_sum.*?)^```", page, re.MULTILINE | re.DOTALL)
        shown = dict(re.findall(r"^```\n# after (\S+)\n(.*?)\n```", page, re.MULTILINE | re.DOTALL))
        self.assertEqual(list(shown), ["lower", "prepare.prepared", "parallelise", "cuda_recipes.build"])
        outputs = []
        with mock.patch.object(passes, "observers", [outputs.append]):
            arranged(define(f"{source}kernel = positive_sum\n"), "n -> -", rows=100_000, n=128)
        last = {output.name: output.pieces for output in outputs}
        for name, expected in shown.items():
            with self.subTest(name):
                self.assertEqual(text(*last[name]), expected)
