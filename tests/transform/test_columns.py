"""A thread for each column, or for each chunk of one."""

from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform.columns import walks_columns
from tests.schedule.planning import arranged
from tests.transform.nests import kernel_of
from tests.transform.support import PassTest, lowered, prepared

WHOLE, CHUNKED = Schedule(Kind.COLUMNS, 32), Schedule(Kind.COLUMN_CHUNKS, 32)
NEST = "for i in range(len(a)):; > for j in range(len(out)):; >> "
MEANS = kernel_of("a, out", f"out[:] = 0; {NEST}out[j] += a[i, j]; out /= len(a)")


class Columns(PassTest):
    def test_folds_down_the_columns(self):
        for source in [
            f"out[:] = a[0]; {NEST}out[j] = max(out[j], a[i, j])",
            f"{NEST}out[j] = max(a[i, j], out[j])",  # a NaN has its column redone
            f"c = np.zeros(len(out)); {NEST}if not np.isnan(a[i, j]):; >>> out[j] += a[i, j]; >>> c[j] += 1; out /= c",
            "t = a[0, 0]; for j in range(1, len(out)):; > low = a[:, j].min(); > out[j] = (a[:, j] - low).sum() + t",
        ]:
            with self.subTest(source):
                self.check_schedule(lowered(kernel_of("a, out", source), "mn -> n", rows=2, m=7, n=5), CHUNKED)

    def test_one_thread_merges_each_of_many_columns(self):
        self.check_schedule(lowered(MEANS, "mn -> n", rows=1, m=5, n=65), CHUNKED)

    def test_a_scan_down_the_columns(self):
        source = "for i in range(1, len(a)):; > for j in range(a.shape[1]):; >> out[i, j] = out[i - 1, j] + a[i, j]"
        row = lowered(kernel_of("a, out", source), "mn -> mn", rows=2, m=7, n=5)
        for schedule in WHOLE, CHUNKED:
            self.check_schedule(row, schedule)

    def test_two_maps_make_one_row_of_columns(self):
        kernel = kernel_of("a, out", "for plane in a:; > out += plane")
        self.check_schedule(lowered(kernel, "kmn -> mn", rows=1, k=6, m=5, n=5), CHUNKED)

    def test_only_few_long_columns_are_cut_and_not_under_strict(self):
        self.assertEqual(arranged(MEANS, "mn -> n", 256, m=100, n=160).schedule.kind, Kind.COLUMNS)
        for strict, kind in (False, Kind.COLUMN_CHUNKS), (True, Kind.COLUMNS):
            found = arranged(MEANS, "mn -> n", 1, options={"strict": strict}, m=2000, n=2000)
            self.assertEqual(found.schedule.kind, kind)

    def test_lanes_do_better_along_the_rows_of_a_matrix(self):
        row = prepared(kernel_of("a, out", "for i in range(len(a)):; > out[i] = a[i].sum()"), "mn -> m")
        self.assertFalse(walks_columns(row.loop, row.memory))
