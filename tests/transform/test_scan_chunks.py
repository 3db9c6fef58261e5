"""A long scan as chunks in the lanes of vectors."""

from gufunc.schedule.schedule import Kind, Schedule
from tests.transform.support import PassTest, lowered

SCANS = Schedule(Kind.SCANS)


def drawdown(a, out, worst):
    total = peak = fall = 0.0
    for i in range(len(a)):
        total += a[i]
        if i >= 3:
            total -= a[i - 3]
        peak = max(peak, total)
        fall = max(fall, peak - total)
        out[i] = peak
    worst[0] = fall


class ScanChunks(PassTest):
    def test_each_level_takes_a_pass_however_many_tasks_there_are(self):
        for length, tasks in (19, 1), (141, 1), (270, 2):  # the first has only edges
            with self.subTest(length=length):
                code = self.check_on_cpu(lowered(drawdown, "n -> n -", rows=1, n=length), SCANS, chunk_count=tasks)
                self.assertEqual(code.count("vector for"), 3)

    def test_a_recurrence_is_redone_where_the_data_are_not_tame(self):
        def kernel(a, out):
            level = 0.0
            for i in range(len(a)):
                level = a[i] - level
                out[i] = level + 1

        self.check_on_cpu(lowered(kernel, "n -> n", rows=4, n=135), SCANS)

    def test_a_compaction_is_refused(self):
        def kernel(a, out):
            count = 0
            for x in a:
                if x > 0:
                    out[count] = x
                    count += 1

        with self.assertRaisesRegex(ValueError, "does not apply"):
            self.check_on_cpu(lowered(kernel, "n -> n", rows=1, n=135), SCANS)
