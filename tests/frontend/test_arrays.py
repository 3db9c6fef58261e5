import unittest

import numpy as np
from numpy.testing import assert_array_equal

from gufunc.ir import walk
from gufunc.ir.nodes import Effect, Space
from tests.frontend.harness import agree, data, lowered
from tests.support import build, cpu_only

WEIGHTS = np.array([[1, 2, 3], [4, 5, 6]], np.int16)


class Expressions(unittest.TestCase):
    def test_types_are_numpys(self):
        def results(f, i):
            return (
                f * 0.1,
                f / len(f),
                f + i,
                f * f[0],
                i + 1,
                i * i * i * i,
                i / 2,
                i // 2,
                i % 3,
                -i,
                i**2,
                i < 300,
                i * 0.5,
                f**2,
                f * np.float64(2),
                (f > 0) & (i > 0),
                (f > 0) + (i > 0),
                ~(f > 0),
                abs(i),
                i << 1,
                np.where(f > 0, f, 0),
                np.where(i, 1, 0.5),
                np.clip(f, -1, 2.5),
                i.clip(0, None),
                np.sqrt(abs(i)),
            )

        agree(results, "(n),(n)", [data(2, 6, dtype="float32"), data(2, 6, dtype="int8", seed=1)], rtol=1e-6)

    def test_broadcasting(self):
        def results(m, v):
            return m + v, m[:, :1] * v, v[:, None] - v, m.T * m[:, 0], m[..., 0] + v[1:2], WEIGHTS * m[:2, :3]

        agree(results, "(m,n),(k)", [data(2, 5, 6), data(2, 6, seed=1)])

    def test_lengths_known_only_in_the_call_broadcast_or_raise(self):
        def add(a, b, out):
            out[:] = a + b

        ufunc = build(add, None, "(n),(m)->(n)")
        assert_array_equal(ufunc(data(2, 5), np.ones(1)), data(2, 5) + 1)
        with self.assertRaisesRegex(ValueError, "broadcast.*\n.*line"):
            ufunc(data(2, 5), np.ones(6))

    def test_slices_clamp_as_pythons_do(self):
        def results(a, k):
            i, j, step = k
            return a[i:j], a[i:], a[:j], a[i:j:step], a[::step], a[j:i:-1], a[i::-2], a[1:-1][i:j], a[-3:], a[:-20]

        bounds = [(i, j, step) for i in (-9, -3, 0, 2, 7, 9) for j in (-9, -1, 0, 4, 9) for step in (-3, 2)]
        agree(results, "(n),(3)", [np.tile(np.arange(7.0), (len(bounds), 1)), np.array(bounds)])

    def test_rearranging(self):
        def results(m):
            v = m[1]
            return (
                m.T,
                m.ravel(),
                m.T.ravel(),
                m.reshape(-1, 5),
                v.reshape((2, 3)).T,
                m.flat[7],
                m[None, 1],
                m[::-1, 1::2],
                np.flip(m),
                np.roll(v, 2),
                np.roll(m, -1, axis=0),
                np.diag(m, 1),
                np.diag(v[:3]),
                np.triu(m),
                np.tile(v, 2),
                np.repeat(v, 2),
                np.pad(v, (1, 2)),
                np.swapaxes(m, 0, 1),
                np.lib.stride_tricks.sliding_window_view(v, 3).sum(axis=1),
            )

        agree(results, "(m,n)", [np.arange(60.0).reshape(2, 5, 6)])

    def test_integer_arrays_as_indices(self):
        def results(m, k):
            return (
                m[0][k],
                m[k],
                m[:, k],
                m[k, k],
                m[k[:, None], k],
                m[1, [0, -1]],
                np.take(m, k, axis=1),
                m[m[:, 0] > 0],
            )

        agree(results, "(m,n),(k)", [data(2, 5, 6), np.array([[4, 0, -1], [1, 1, -5]])], boundscheck=True)

    def test_making_arrays(self):
        def results(a, k):
            n = len(a)
            return (
                np.zeros(n),
                np.ones((2, k), np.int8),
                np.full(n - 1, a[0]),
                np.zeros_like(a),
                np.full_like(a, 2.5),
                np.ones_like(a, dtype=bool),
                np.arange(n),
                np.arange(k, -2, -2),
                np.arange(0.5, k, 0.75),
                np.eye(k),
                np.linspace(0, 1, n),
                np.linspace(a[0], a[1], 3, endpoint=False),
                np.append(a, 1),
                a.astype("i2"),
                np.array([a[0], 1.5]),
                np.array([[1, 2], [k, 4]]),
                np.concatenate((a, a[:k])),
                np.stack((a, -a), 1),
                np.vstack((a, a)),
                np.vander(a, 3),
                np.array([x * x for x in a if x > 0]),
                np.array([0.0] * k),
            )

        agree(results, "(n),()", [data(3, 6, dtype="float32"), np.array([0, 3, 5])], rtol=1e-6)

    def test_scratch_sized_from_the_data_within_a_bound(self):
        def results(a):
            count = 0
            for x in a:
                if x > 0:
                    count += 1
            twice = np.zeros(2 * count + 1)
            twice[count] = 1
            before = np.empty(a.argmax() + 1)
            before[:] = 2
            grown = np.empty(0)
            for x in a:
                if x < 0:
                    grown = np.append(grown, x)
            return twice, before, grown

        agree(results, "(n)", [np.stack([data(9), np.arange(1.0, 10), -np.ones(9)])])


class Writes(unittest.TestCase):
    def test_overlapping_sides(self):
        def results(m):
            a, b, c, d, e = m
            a[1:] = a[:-1]
            b[:] = b[::-1]
            c[1:] += c[:-1]
            d -= d[0]
            e[:] = e - e.mean()
            m[:, :5] = m[:, :5] @ m[:, 1:]
            m -= m[0]
            return (m,)

        agree(results, "(5,n)", [data(3, 5, 6)])

    @unittest.skipIf(np.__version__ == "2.0.0", "that NumPy misses the overlap in `e[k] = e[:3]`")
    def test_masks_and_index_arrays_on_the_left(self):
        def results(m, k):
            a, b, c, d, e = m
            a[a < 0] = 0
            b[b > 0] *= 2
            c[d > 0] = d[d > 0]
            d[k] += 1
            e[k] = e[:3]
            m.flat[3] = 9
            m.reshape(-1)[4] = 8
            m.T.ravel()[5] = 7
            k[k] = k[::-1]
            return m, k

        agree(results, "(5,n),(k)", [data(2, 5, 6), np.array([[1, 1, 2], [2, 0, 1]])])

    def test_array_expressions_are_values(self):
        def clear(x):
            x[:] = 0
            return 1.0

        def results(a, b, c):
            twice = a * 2
            a[0] = 100
            shifted = b + 1
            for i in range(len(b)):
                b[(i + 1) % len(b)] = shifted[i]
            kept = c.copy()
            before = c[1] + clear(c)
            written = a + 1
            view = written[1:]
            view[0] = -5
            return twice, b, kept, before, written, a + clear(a)

        agree(results, "(n),(n),(n)", [data(2, 6), data(2, 6, seed=1), data(2, 6, seed=2)])

    def test_views_keep_the_bounds_that_they_were_made_with(self):
        def results(a):
            start, total = 0, 0.0
            for _ in range(3):
                tail, scaled = a[start:], a * start
                start += 2
                total += tail[0] + scaled[1]
            return (total,)

        agree(results, "(n)", [data(2, 7)])

    def test_names_that_stand_for_different_arrays(self):
        def results(a, b):
            chosen = a if a[0] > 0 else b[1:]
            chosen[0] = 50
            old, new = a.copy(), np.zeros(len(a))
            for _ in range(3):
                new[1:] = old[:-1] + 1
                old, new = new, old
            x = earlier = b
            for _ in range(3):
                earlier = x
                x = x[::-1] * 2 + a
            rest = b
            while len(rest) > 2 and rest[0] < 3:
                rest = rest[1:]
            return a, b, old, new, x, earlier, rest

        agree(results, "(n),(n)", [data(4, 6), data(4, 6, seed=1)])

    def test_a_store_rounds(self):
        def results(a):
            narrow, small = np.empty(len(a), np.float32), np.zeros(1, np.int8)
            total = 0.0
            for i in range(len(a)):
                narrow[i] = a[i] / 7
                total += np.float64(narrow[i])
                small[0] += 0.75
            return total, small, (a / 7).astype(np.float32) - a / 7, (a * 40).astype(np.int64).astype(np.int8) * 1.0

        agree(results, "(n)", [data(2, 40)], rtol=1e-14)

    def test_scratch_is_zeroed_for_each_row_and_iteration(self):
        def results(a):
            total = 0.0
            for x in a:
                z = np.zeros(3)
                z[int(x) % 3] += x
                total += z @ [1, 10, 100]
            return (total,)

        agree(results, "(n)", [data(70, 5)])

    def test_negative_indices_wrap(self):
        def results(a, k):
            for i in range(len(a)):
                a[i - 1] += a[i]
            return a, a[k], a[-k], a[k - len(a)]

        agree(results, "(n),()", [data(3, 40), np.array([0, 1, 39])])


@cpu_only
class Temporaries(unittest.TestCase):
    def scratch(self, kernel):
        made = lowered(kernel, [("f4", "n")], [("f4", "n")])
        return sum(buffer.space is Space.SCRATCH for buffer in made.buffers)

    def test_cheap_expressions_and_updates_in_place_store_nothing(self):
        def kernel(a, out):
            d = a - a.mean()
            out[:] = d / (d * d).sum()
            out *= np.exp(out)
            out[out < 0] = 0

        self.assertEqual(self.scratch(kernel), 0)

    def test_a_costly_expression_used_twice_is_stored_once(self):
        def kernel(a, out):
            e = np.exp(np.sin(a))
            out[:] = e / e.sum()

        self.assertEqual(self.scratch(kernel), 1)

    def test_sizes_that_are_provably_equal_need_no_check(self):
        def kernel(a, out, longer):
            n = len(a)
            out[1:-1] = a[2:] - a[:-2] + np.zeros(n)[1 : n - 1]
            longer[1:] = a
            for i in range(n - 2):
                out[i] = a[i : i + 3] @ np.array([1.0, 2.0, 1.0])

        made = lowered(kernel, [("f4", "n")], [("f4", "n"), ("f4", ["n+1"])])
        self.assertFalse([each for each in walk.statements(made.body) if isinstance(each, Effect)])
