"""A loop is split where its tests of the counter settle."""

import numpy as np

from gufunc.ir import walk
from gufunc.transform.steady import steady_range
from tests.transform.support import PassTest, plain, prepared

WINDOWS = [-(2**63), -(2**62), 0, 1, 3, 19, 20, 21, 2**63 - 1]


class Steady(PassTest):
    def split(self, kernel, expected, windows=WINDOWS, **options):
        """Each row has a window of its own. Returns the steady range."""
        row = prepared(kernel, "n - -> n", "f4 i8 f4", rows=len(windows), in_order=True, n=20)
        steady = steady_range(row.loop, row.memory, **options)
        code = steady.around((steady.in_range,), steady.stop, row.memory)
        operands = row.operands()
        operands[1][:] = windows
        self.check(row, walk.rewrite_statements(row.body, lambda s: code if s == row.loop else (s,)), operands=operands)
        self.assertIn(expected, plain(steady.body))
        return steady

    def test_a_window_fills_however_wide_it_is(self):
        def kernel(a, w, out):
            for i in range(len(a)):
                if w >= 0 and i >= w:
                    out[i] = a[i - w] * np.float32(min(i + 1, w))

        self.split(kernel, "if w.value >= 0:\n    out[k] = a[k -% w.value] * f32(w.value)")

    def test_a_threshold_that_grows_with_the_row_lies_at_its_end(self):
        def kernel(a, w, out):
            for i in range(len(a)):
                out[i] = a[i - 1] if i == 0 or i + 2 >= len(a) else a[i + 2]

        self.assertEqual(len(self.split(kernel, "out[k] = a[k +% 2]").setup), 2)

    def test_a_test_that_overflows_is_left_to_the_loop_as_written(self):
        def kernel(a, w, out):
            for i in range(len(a)):
                if i + w > 5:
                    out[i] = a[i]

        self.assert_text(self.split(kernel, "out[k]").body, "out[k] = a[k]")

    def test_a_sliding_window_gets_fixed_bounds(self):
        def kernel(a, w, out):
            for i in range(len(a)):
                for j in range(max(0, i - 2), min(len(a), i + 2)):
                    out[i] = a[j]

        self.split(kernel, "range(4):\n    out.k_1.held' = a[k +% k_1 -% 2]")

    def test_a_triangle_has_no_steady_range(self):
        def kernel(a, w, out):
            for i in range(len(a)):
                for j in range(len(a)):
                    if j <= i:
                        out[i] = a[j]

        self.split(kernel, "for k_1 in range(n.size):\n    if k_1 <= k:", [0])

    def test_guarded_elements_are_kept_in_bounds_unless_data_place_them(self):
        def kernel(a, w, out):
            for i in range(len(a)):
                if a[i] > 99:
                    out[i] = a[i + 4] + a[int(a[i]) % 2]

        row = prepared(kernel, "n - -> n", "f4 i8 f4", in_order=True, n=20)
        steady = steady_range(row.loop, row.memory, ahead=True)
        self.assertEqual(sorted(map(plain, steady.inside)), ["a[k +% 4]", "a[k]", "out[k]"])
        self.assertIn("n.size -% 4", plain(steady.setup))
