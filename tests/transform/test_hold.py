"""Rows that stay in registers from loop to loop."""

from gufunc.ir import walk
from gufunc.ir.nodes import Load
from gufunc.transform.hold import hold, reused
from gufunc.transform.share import share
from gufunc.transform.team import Team
from tests.transform import kernels
from tests.transform.support import PassTest, marked

TEAM = Team(4)


def loaded(body):
    return [value.buffer for value in walk.expressions(body) if isinstance(value, Load)]


class Hold(PassTest):
    def names(self, row):
        return [buffer.name for buffer in reused(row.body, row.memory, TEAM.lanes)]

    def held(self, row):
        TEAM.declare_ranges(row.memory)
        body, arrays = hold(row.body, reused(row.body, row.memory, TEAM.lanes), row.memory, TEAM.lanes)
        self.check_team(row, share(body, TEAM, arrays, row.memory), TEAM)
        return body

    def test_an_input_of_two_loops_is_loaded_once(self):
        row = marked(kernels.centred, "n -> n", rows=3)
        self.assertEqual(self.names(row), ["a"])
        self.assertEqual(loaded(self.held(row)).count("a"), 1)

    def test_an_output_that_is_overwritten_is_only_stored(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i] = -a[i]
            for i in range(len(a)):
                out[i] *= out[i]

        row = marked(kernel, "n -> n", rows=3, n=24)
        self.assertEqual(self.names(row), ["out"])
        self.assertEqual(loaded(self.held(row)).count("out"), 0)

    def test_an_output_that_is_partly_written_keeps_the_rest(self):
        def kernel(a, out):
            for i in range(2, len(a)):
                out[i] = -a[i]
            for i in range(len(a)):
                out[i] *= out[i]

        self.assertEqual(loaded(self.held(marked(kernel, "n -> n", rows=3))).count("out"), 1)

    def test_a_row_that_is_used_once_or_is_too_long_is_not_held(self):
        self.assertEqual(self.names(marked(kernels.negated, "n -> n")), [])
        self.assertEqual(self.names(marked(kernels.centred, "n -> n", n=129)), [])

    def test_a_stored_row_that_another_lane_reads_is_not_held(self):
        def kernel(a, out):
            for i in range(len(a)):
                out[i] = -a[i]
            first = out[0]
            for i in range(len(a)):
                out[i] -= first

        self.assertEqual(self.names(marked(kernel, "n -> n")), [])
