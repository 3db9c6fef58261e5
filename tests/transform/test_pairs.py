"""Folds over all pairs, in tiles."""

from unittest import mock

from gufunc.analysis.pairs import find_pairs
from gufunc.schedule.schedule import Kind, Schedule
from gufunc.transform import pairs
from tests.differential.data import finite
from tests.schedule.planning import arranged
from tests.transform.nests import kernel_of
from tests.transform.support import PassTest, lowered, prepared

PAIRS = Schedule(Kind.PAIRS, 32)
OUTER = "n = len(x); s = 0.0; for i in range(n):"
KENDALL = (
    "n = len(x); c = 0; for i in range(n - 1):; > for j in range(i + 1, n):"
    "; >> if x[j] > x[i]:; >>> c += 1; >> elif x[j] < x[i]:; >>> c -= 1; out[0] = c"
)
SOURCES = [
    KENDALL,
    f"{OUTER}; > t = x[i]; > s -= y[i]; > for j in range(i):; >> s += abs(t - x[j]); out[0] = s",
    f"{OUTER}; > for j in range(2, n):; >> if i > 0:; >>> s += x[i - 1] * y[j]; out[0] = s",
    f"at = 0; {OUTER}; > for j in range(i, n):; >> d = x[i] - y[j]; >> if d >= s:; >>> s = d; >>> at = 99 * i + j"
    "; out[0] = at",
    f"{OUTER}; > for j in range(n - i):; >> if x[i] == y[j]:; >>> s = 99.0 * i + j; out[0] = s",
    "c = 0; for i in range(len(x)):; > c += np.sum(x[i + 1 :] > y[i]); out[0] = c",
    f"{OUTER}; > t = 0.5; > for j in range(i):; >> t -= x[i] * y[j]; > s += t; out[0] = s",
]


def kernel(source):
    return kernel_of("x, y, out", source)


class Pairs(PassTest):
    def check_pairs(self, source, rows, n):
        """The first row is finite, since one NaN would hide any error in a sum."""
        row = lowered(kernel(source), "n n -> -", rows=rows, n=n)
        x, y, out = row.operands()
        y[0] = finite(n, seed=1)
        self.check_schedule(row, PAIRS, [x, y, out])

    def test_a_row_that_fits_one_tile(self):
        for source in SOURCES:
            with self.subTest(source):
                self.check_pairs(source, rows=2, n=11)

    @mock.patch.object(pairs, "SIDE", 8)
    def test_several_tiles_for_each_chunk(self):
        for source in SOURCES:
            with self.subTest(source), mock.patch("gufunc.schedule.cuda_nests._MOST_TILE_CHUNKS", 2):
                self.check_pairs(source, rows=1, n=19)

    def test_short_and_long_rows_get_tiles(self):
        for rows, n, launches in (4096, 100, 1), (1, 6000, 2):
            found = arranged(kernel(KENDALL), "n n -> -", rows, options={"strict": True}, n=n)
            self.assertEqual((found.schedule, len(found.program.launches)), (PAIRS, launches))

    def test_strict_keeps_the_order_of_a_float_sum(self):
        with self.assertRaisesRegex(ValueError, "there is no nest of its kind"):
            arranged(kernel(SOURCES[1]), "n n -> -", options={"strict": True, "schedule": PAIRS})

    def test_nests_that_are_no_fold_over_pairs(self):
        for reason, inner in {
            "it is a band": "for j in range(i, min(n, i + 5)):; >> s += x[i] * x[j]",
            "a load follows both loops": "for j in range(n - i):; >> s += x[i] * x[j] * x[i + j]",
            "each row has a fold of its own": "t = 0.0; > for j in range(i):; >> t += x[i] * x[j]; > s = max(s, t)",
            "a subtotal is used twice": "t = 0.0; > for j in range(i):; >> t += x[i] * x[j]; > s += t; > s += t * t",
            "the running value is used": "for j in range(i):; >> s += x[i] * x[j]; > y[i] = s",
            "a pair reads a last value": "s = 2.0 * x[i]; > for j in range(i):; >> out[0] += s * y[i] * x[j]",
            "it stores": "for j in range(i):; >> s += x[i] * x[j]; >> y[i] = s",
            "it may end early": "for j in range(i):; >> if x[j] > x[i]:; >>> break; >> s += 1",
            "an extreme is kept in both loops": "s = max(s, y[i]); > for j in range(i):; >> s = max(s, x[i] - x[j])",
        }.items():
            with self.subTest(reason):
                row = prepared(kernel(f"{OUTER}; > {inner}; out[0] += s"), "n n -> -")
                self.assertIsNone(find_pairs(row.loop, row.verdicts, row.memory.facts))
