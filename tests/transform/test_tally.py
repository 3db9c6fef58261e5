"""Group-bys whose own storage takes no atomics."""

from unittest import mock

from gufunc.transform import tally
from tests.transform.support import PassTest, lowered, marked
from tests.transform.test_bins import CHUNKED, TEAM, atomics, count, total, with_any_bits


class Tally(PassTest):
    def test_floats_that_only_count_are_counted_in_integers(self):
        for schedule in TEAM, CHUNKED:
            program = self.check_schedule(lowered(count, "n -> m", "i4 f4", n=9, m=12, rows=4), schedule)
            self.assertEqual({dtype for _, _, dtype in atomics(program)}, {"int32"})

    def test_a_team_tallies_many_narrow_bins_in_a_temporary(self):
        row = lowered(total, "n n -> m", "i2 i4 i2", rows=3, n=30, m=12)
        with mock.patch.object(tally, "MOST_DIRECT_BYTES", 8):
            program = self.check_schedule(row, TEAM, with_any_bits(row, 1))
        self.assertIn(("tally", "int32"), {(b.name.partition(".")[0], b.dtype.name) for b in program.buffers})

    def test_bins_that_take_atomics_and_sums_of_floats_are_left_alone(self):
        for dtypes in "i4 i4 i4", "f4 i4 f4":
            row = marked(total, "n n -> m", dtypes, m=12)
            self.assertEqual(tally.tally(row.body, row.memory, one_team=False), row.body)
