"""Outputs that a compaction and a fill overwrite between them need no zeros beforehand."""

import unittest

from tests.schedule.planning import CPU, arranged
from tests.support import cpu_only, define

TEMPLATE = """
def kernel(a, out):
    count = {start}
    for x in a:
        if x > 0:
            {store}
            count += {step}
    {between}
    out[{first}:] = -1
"""
WHOLE = dict(start=0, store="out[count] = x", step=1, between="pass", first="count")


def is_overwritten(**changes):
    kernel = define(TEMPLATE.format(**WHOLE | changes))
    return "out" in arranged(kernel, "n -> n", machine=CPU, n=20).overwritten


@cpu_only
class Compaction(unittest.TestCase):
    def test_a_fill_from_the_count_completes_it(self):
        self.assertTrue(is_overwritten())

    def test_any_gap_or_early_read_keeps_the_zeros(self):
        for changes in (
            {"start": 1},
            {"step": 2},
            {"store": "if x > 1: out[count] = x"},
            {"store": "out[count] += x"},
            {"store": "out[count + 1] = x"},
            {"between": "count += 1"},
            {"between": "if a[0] > 0: return"},
            {"between": "out[0] = out[count]"},
            {"first": "count + 1"},
        ):
            with self.subTest(**changes):
                self.assertFalse(is_overwritten(**changes))
