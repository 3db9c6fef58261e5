"""Maps whose loads and stores are adjacent along different loops."""

from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform.transpose import find_transposition
from tests.schedule.planning import arranged
from tests.transform.nests import kernel_of
from tests.transform.support import PassTest, lowered, prepared

TURNED = Schedule(Kind.TRANSPOSED, 32)
ROWS, COLUMNS = "for i in range(len(a)):", "for j in range(a.shape[1]):"


def found_in(source, layout="mn -> nm"):
    row = prepared(kernel_of("a, out", source), layout)
    return find_transposition(row.loop, row.verdicts, row.memory)


class Transposes(PassTest):
    def test_a_full_tile_and_those_at_the_edges(self):
        self.check_schedule(lowered(kernel_of("a, out", "out[:] = a.T"), "mn -> nm", rows=1, m=33, n=32), TURNED)

    def test_arithmetic_on_the_way_in_either_order(self):
        for source in [
            f"{ROWS}; > t = a[i, 0]; > {COLUMNS}; >> out[j, i] += t * a[i, j]",
            f"{COLUMNS}; > {ROWS}; >> if i > 0 and j > 1:; >>> out[j, i] = a[i - 1, j] - a[i, j - 2]",
        ]:
            with self.subTest(source):
                kernel = kernel_of("a, out", source)
                self.check_schedule(lowered(kernel, "mn -> nm", rows=1, m=5, n=6), TURNED)
                self.assertEqual(arranged(kernel, "mn -> nm", 3).schedule.kind, Kind.TRANSPOSED)

    def test_three_axes(self):
        kernel = kernel_of("a, out", "out[:] = a.transpose(2, 1, 0)")
        self.check_schedule(lowered(kernel, "kmn -> nmk", rows=1, k=5, m=2, n=6), TURNED)

    def test_loops_in_the_wrong_order_need_no_staging(self):
        self.assertEqual(found_in(f"{COLUMNS}; > {ROWS}; >> out[i, j] = a[i, j]", "mn -> mn").staged, ())

    def test_nests_that_are_left_alone(self):
        self.assertIsNone(found_in("out[:] = a", "mn -> mn"))
        for reason, source in {
            "it is in place": f"{ROWS}; > {COLUMNS}; >> out[j, i] = out[i, j]",
            "it is a triangle": f"{ROWS}; > for j in range(i):; >> out[j, i] = a[i, j]",
            "a scalar reads what it stores": f"{ROWS}; > t = out[0, i]; > {COLUMNS}; >> out[j, i] = a[i, j] + t",
            "a scalar runs along": f"{ROWS}; > t = 0.0; > {COLUMNS}; >> t += a[i, j]; >> out[j, i] = t",
        }.items():
            with self.subTest(reason):
                self.assertIsNone(found_in(source, "nn -> nn"))
