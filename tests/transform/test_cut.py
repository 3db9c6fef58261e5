"""A row in phases, each of which is a launch."""

from gufunc.transform.bind import ROW, ROWS, place_scratch
from gufunc.transform.cut import cut, in_chunks, outside_loops
from gufunc.transform.share import is_parallel, share
from gufunc.transform.team import Team
from tests.transform import kernels
from tests.transform.support import PassTest, marked

TEAM = Team(2)


class Cut(PassTest):
    def phases(self, kernel, layout, dtypes=None, **sizes):
        """Checks the phases with a team for each chunk, and tells which of them are wide."""
        row = marked(kernel, layout, dtypes, **sizes)
        loops = list(filter(is_parallel, outside_loops(row.body)))
        phases = cut(row.body, loops, lambda loop: in_chunks(loop, 2, row.memory), row.memory)
        sizes = place_scratch(row.memory, ROW, ROWS)
        TEAM.declare_ranges(row.memory)
        launches = [row.builder.teams(share(p.body, TEAM, {}, row.memory), TEAM, 2**15, p.pieces) for p in phases]
        self.check_launches(row, launches, sizes, chunk_count=3)
        return " ".join("wide" if phase.pieces else "single" for phase in phases)

    def test_a_map_is_one_launch(self):
        self.assertEqual(self.phases(kernels.negated, "n -> n", rows=3), "wide")

    def test_a_total_crosses_to_the_next_loop_and_cheap_code_is_repeated(self):
        self.assertEqual(self.phases(kernels.centred, "n -> n", rows=3), "wide single wide")

    def test_an_opening_that_reads_what_is_stored_is_not_repeated(self):
        def kernel(a, out):
            first = out[0]
            for i in range(len(a)):
                out[i] = a[i] - first

        self.assertEqual(self.phases(kernel, "n -> n", rows=3), "single wide")

    def test_a_scan_first_finds_where_each_chunk_starts(self):
        self.assertEqual(self.phases(kernels.running_sum, "n -> n", rows=2), "wide single wide")

    def test_chunks_do_not_overlap_where_the_start_is_a_maximum(self):
        def kernel(a, out):
            for i in range(max(1, len(a) // 2), len(a)):
                out[0] += a[i]

        self.assertEqual(self.phases(kernel, "n -> -", "i8 i8", rows=2), "single wide single")

    def test_each_chunk_has_its_own_bins(self):
        self.assertEqual(self.phases(kernels.histogram, "n -> m", "i8 f8", rows=1, m=12), "wide wide")

    def test_a_branch_around_a_loop_is_decided_once(self):
        def kernel(a, out):
            if out[0] > 0:
                for i in range(len(a)):
                    out[i] = -abs(a[i])
            else:
                for i in range(len(a)):
                    out[i] += a[i]

        self.assertEqual(self.phases(kernel, "n -> n", rows=6), "single wide wide")
