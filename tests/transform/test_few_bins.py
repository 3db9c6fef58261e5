"""A group-by into a few bins becomes a fold for each."""

from gufunc.schedule.schedule import Kind, Schedule
from tests.transform.support import PassTest, lowered


def by_label(a, k, out):
    for i in range(len(a)):
        if a[i] > 0:
            out[(k[i] & 3) - 2] += a[i]


class FewBins(PassTest):
    def code(self, bins):
        return self.check_on_cpu(lowered(by_label, "n n -> b", "f4 i8 f4", b=bins), Schedule(Kind.VECTORS))

    def test_four_bins_are_folds_also_where_an_index_counts_from_the_end(self):
        self.assertEqual(self.code(4).count("private out"), 4)

    def test_sixteen_are_too_many(self):
        with self.assertRaisesRegex(ValueError, "does not apply"):
            self.code(16)
