"""Recurrences are found by their algebra, whatever their spelling. Their lookalikes stay serial."""

import unittest

from tests.schedule.planning import arranged
from tests.support import cpu_only, define

LOOP = """
def kernel(a, out):
    s = t = u = v = z = {start}
    for i in range(len(a)):
        x = a[i]
        {body}
        out[i] = s
"""


@cpu_only
class Recurrences(unittest.TestCase):
    def verdict(self, *lines, start="0.0", dtypes="f4 f4"):
        kernel = define(LOOP.format(start=start, body="\n        ".join(lines)))
        (note,) = (note for note in arranged(kernel, "n -> n", dtypes=dtypes).notes if "`for " in note)
        return note.partition("`: ")[2]

    def test_linear_through_temporaries_and_in_several_variables(self):
        for lines in [
            ["d = x - s", "s += d / (i + 1)"],
            ["s, t = x + 1.1 * s - 0.3 * t, s"],
            ["old = s", "s = 0.3 * x + 0.7 * (s + t)", "t = 0.1 * (s - old) + 0.9 * t"],
            ["s, t, u, v = v + x, s, t, u"],
        ]:
            with self.subTest(lines):
                self.assertIn("scan: linear recurrence", self.verdict(*lines))

    def test_clamped_sums(self):
        for lines in [
            ["s = max(0.0, s + x)"],
            ["s = max(x, s + x)"],
            ["s += x", "if s < 0: s = 0.0"],
            ["s = s + x if s > 0 else x"],
            ["s = min(max(s - x, 0.0), 5.0)"],
        ]:
            with self.subTest(lines):
                self.assertEqual(self.verdict(*lines), "scan: clamped sum in 's'")
        self.assertIn("clamped sum", self.verdict("s = max(0, s + x)", start="0", dtypes="i4 i8"))

    def test_scans_of_scans(self):
        self.assertIn("scan: ", self.verdict("t += x", "u = max(u, t)", "s = max(s, u - t)"))

    def test_lookalikes(self):
        for lines in [
            ["s = s * s + x"],
            ["s, t = s * t + x, s"],
            ["s, t, u, v, z = z + x, s, t, u, v"],
            ["s = max(0.0, x - s)"],
            ["s += x", "if s < -1: s = 0.0"],
            ["s = x / (s + 1)"],
            ["s = float(np.float32(s * 0.5)) + x"],
        ]:
            with self.subTest(lines):
                self.assertRegex(self.verdict(*lines), r"^serial: (.|\n)*to spread it, ")

    def test_compensated_sums(self):
        kahan = "y = x - t", "total = s + y", "t = (total - s) - y", "s = total"
        two_sum = "old = s", "s += x", "t += (old - s) + x", "out[i] = t", "continue"
        for lines in kahan, two_sum:
            self.assertIn("measures its own rounding errors", self.verdict(*lines))

    def test_a_float_sum_that_decides_where_to_store(self):
        lines = "t += x", "if t > 0:", "    out[s] = x", "    s += 1", "continue"
        self.assertIn("serial", self.verdict(*lines, start="0"))
