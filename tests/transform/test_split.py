"""Iterations dealt out to lanes."""

from gufunc.transform.simplify import tidy
from gufunc.transform.team import Team
from tests.transform import kernels
from tests.transform.support import PassTest, marked, plain, split_of

TEAM = Team(4)


class Splitting(PassTest):
    def dealt(self, kernel, width, layout="n -> n", dtypes=None, **sizes):
        row = marked(kernel, layout, dtypes, rows=3, **sizes)
        split = split_of(row, TEAM, width)
        body = split.rounds((split.iterations(row.loop.body),))
        self.check_team(row, body, TEAM)
        return tidy(body, row.memory.facts)

    def test_a_round_loads_before_it_computes(self):
        expected = """
            left' = n.size - lane.of.4
            for round' in range(0, n.size, 32):
                unrolled for step' in range(8):
                    first' = lane.of.4 + round' + step' * 4
                    if step' * 4 < left':
                        a'[step'] = a[first']
                unrolled for step' in range(8):
                    first' = lane.of.4 + round' + step' * 4
                    if step' * 4 < left':
                        out[first'] = -a'[step']
                left' = left' - 32
        """
        self.assert_text(self.dealt(kernels.negated, 1, n=37), expected)

    def test_wide_accesses_pass_through_registers(self):
        copies = [line.strip() for line in plain(self.dealt(kernels.negated, 4, n=72)).splitlines() if "wide" in line]
        self.assertEqual(copies, ["a'[step' * 4] = a[first'], 4 wide", "out[first'] = out'[step' * 4], 4 wide"])

    def test_a_loop_from_one_leaves_the_first_element_alone(self):
        def kernel(a, out):
            for i in range(1, len(a)):
                out[i] += a[i - 1]

        self.assertIn("first' >= 1", plain(self.dealt(kernel, 1)))

    def test_a_guarded_load_is_not_issued_out_of_bounds(self):
        def kernel(a, out):
            for i in range(len(a)):
                if i + 5 < len(a):
                    out[i] = a[i + 5]

        self.dealt(kernel, 1)  # the last row's would leave the array
