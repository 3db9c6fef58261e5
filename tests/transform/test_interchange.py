"""Maps that move out of the loops around them."""

from gufunc.analysis.loops import judge
from gufunc.schedule.schedule import Kind
from gufunc.transform.interchange import interchange
from tests.schedule.planning import CPU, arranged
from tests.transform.nests import kernel_of, products
from tests.transform.support import PassTest, simplified

DOWN = "for i in range(len(a)):"
ACROSS = "for j in range(len(out)):"


def columns(text, **sizes):
    return simplified(kernel_of("a, w, out", text), "mn m -> n", **{"rows": 4, "m": 5, "n": 6} | sizes)


class Interchange(PassTest):
    def moves(self, row, expected=None):
        """Returns the verdicts afterwards, under strict=True."""
        body = interchange(row.body, row.facts)
        self.assertNotEqual(body, row.body)
        self.check(row, body, expected)
        return " ".join(verdict.kind for verdict in judge(body, row.buffers, row.facts, True).values())

    def test_the_fill_and_the_scaling_of_column_means_come_along(self):
        row = columns(f"out[:] = 0; {DOWN}; > {ACROSS}; >> out[j] += a[i, j]; out /= len(a)")
        self.moves(
            row,
            """
            for k_2 in range(n.size):
                out[k_2] = f32(0.0)
                for k_1 in range(m.size):
                    out[k_2] = out[k_2] + a[k_1, k_2]
                t = f32(m.size)
                out[k_2] = out[k_2] / t
            """,
        )

    def test_each_column_repeats_the_scalars_between_the_loops(self):
        weighing = f"t = 1.0; {DOWN}; > if w[i] > 0:; >> t += w[i]; >> {ACROSS}; >>> out[j] += t * a[i, j]"
        self.assertEqual(self.moves(columns(weighing)), "map serial")
        self.assertEqual(self.moves(columns(f"{weighing}; out[0] = t")), "map serial serial")

    def test_a_scalar_that_outlives_the_nest_is_right_when_no_column_runs(self):
        text = f"t = 0.0; {DOWN}; > t += w[i]; > for j in range(len(out) - 9):; >> out[j] += t; out[5] = t"
        self.moves(columns(text, n=9))

    def test_maxima_counts_and_recurrences_of_columns(self):
        for text in [
            f"{DOWN}; > {ACROSS}; >> if a[i, j] >= out[j]:; >>> out[j] = a[i, j]",
            f"c = np.zeros(len(out)); {DOWN}; > {ACROSS}; >> if a[i, j] > 0:; >>> out[j] += a[i, j]; >>> c[j] += 1"
            "; out /= c",
            f"{DOWN}; > {ACROSS}; >> out[j] = out[j] * out[j] - a[i, j]",
            "for row in a:; > out += row; > out *= 0.5",
        ]:
            with self.subTest(text):
                self.assertIn(self.moves(columns(text)), ("map serial", "map group-by"))

    def test_every_order_of_a_matrix_product_has_two_maps_outermost(self):
        for name, kernel in products():
            with self.subTest(name):
                row = simplified(kernel, "mn np -> mp", rows=1, m=5, n=3, p=6)
                body = interchange(row.body, row.facts)
                self.check(row, body)
                kinds = [verdict.kind for verdict in judge(body, row.buffers, row.facts, True).values()]
                self.assertEqual(kinds[-3:], ["map", "map", "serial"])

    def test_every_order_gets_tiles_also_under_strict(self):
        for name, kernel in products():
            with self.subTest(name):
                found = arranged(kernel, "mn np -> mp", 301, options={"strict": "inside" in name}, m=50, n=50, p=50)
                self.assertEqual(found.schedule.kind, Kind.TILES)

    def test_the_cpu_keeps_the_order_that_it_vectorises(self):
        kernel = kernel_of("a, out", f"{DOWN}; > {ACROSS}; >> out[j] += a[i, j]")
        notes = arranged(kernel, "mn -> n", machine=CPU).notes
        self.assertIn(DOWN, notes[0])

    def test_a_convolution_that_scatters_becomes_one_that_gathers(self):
        for text in [
            "for k in range(len(h)):; > t = h[k]; > for i in range(k, len(x)):; >> out[i] += t * x[i - k]",
            "for i in range(len(x) - len(h) + 1):; > for k in range(len(h)):; >> out[i + k] += x[i] * h[k]",
            "for i in range(len(x)):; > for k in range(min(len(h), len(x) - i)):; >> out[i + k] = h[k] - out[i + k]",
        ]:
            for n, k in (9, 5), (6, 7):
                with self.subTest(text, n=n):
                    row = simplified(kernel_of("x, h, out", text), "n k -> n", rows=3, n=n, k=k)
                    self.assertEqual(self.moves(row), "map serial")

    def test_nests_that_keep_their_order(self):
        for reason, text in {
            "a column reads its neighbour": f"{DOWN}; > for j in range(1, len(out)):; >> out[j] += out[j - 1]",
            "or the one ahead": f"{DOWN}; > for j in range(len(out) - 1):; >> out[j] = out[j + 1] + a[i, j]",
            "a scalar reads a column": f"{DOWN}; > t = out[0]; > {ACROSS}; >> out[j] += t",
            "a scalar runs along the row": f"{DOWN}; > t = 0.0; > {ACROSS}; >> t += a[i, j]; >> out[j] += t",
            "one runs through the nest": f"t = 0.0; {DOWN}; > {ACROSS}; >> out[j] += t; >> t = a[i, j]",
            "the last value is used": f"t = 0.0; {DOWN}; > {ACROSS}; >> t = a[i, j]; >> out[j] += t; out[0] = t",
            "a row is summed first": f"{DOWN}; > t = a[i].sum(); > {ACROSS}; >> out[j] += a[i, j] / t",
            "a store stands between": f"{DOWN}; > out[0] = 0; > {ACROSS}; >> out[j] += a[i, j]",
            "a row may end early": f"{DOWN}; > {ACROSS}; >> if a[i, j] > 2:; >>> break; >> out[j] += a[i, j]",
            "it may raise": f"{DOWN}; > {ACROSS}; >> assert a[i, j] < 3; >> out[j] += a[i, j]",
            "it prints": f"{DOWN}; > print(i); > {ACROSS}; >> out[j] += a[i, j]",
            "it scatters": f"{DOWN}; > {ACROSS}; >> out[int(a[i, j] > 0)] += 1",
            "an index may wrap": f"{DOWN}; > {ACROSS}; >> out[j - i] = a[i, j]",
            "the columns are few": f"{DOWN}; > for j in range(3):; >> out[j] += a[i, j]",
        }.items():
            with self.subTest(reason):
                row = columns(text)
                self.assertEqual(interchange(row.body, row.facts), row.body)
