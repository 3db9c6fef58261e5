"""The outer levels of a deep nest become one loop over basic blocks."""

from gufunc.ir import walk
from gufunc.ir.nodes import INDEX, Barrier, For, Var, While
from gufunc.ir.ops import const
from gufunc.transform.flatten import Depth, flatten
from tests.transform.support import PassTest, simplified


def depth(body, kinds):
    inside = (isinstance(s, kinds) + depth(inner, kinds) for s in body for inner in walk.bodies(s))
    return max(inside, default=0)


def nest(a, out):
    total = 0.0
    for i in range(3):
        if a[i] > 2:
            continue
        j = 0
        while j < 5:
            j += 1
            if a[j] < a[i]:
                if j > 2:
                    break
                for k in range(j):
                    if a[k] > 1:
                        break
                    total += a[k]
            elif j == 2:
                total -= 1
            else:
                print(i, j)
        out[i] = total + j


class Flatten(PassTest):
    def test_any_limit_is_met_and_the_meaning_kept(self):
        row = simplified(nest, "n -> n")
        self.assertEqual(flatten(row.body), row.body)
        for deepest in Depth(0, 0), Depth(2, 5), Depth(4, 5), Depth(9, 1), Depth(9, 2):
            body = flatten(row.body, deepest)
            self.check(row, body)
            self.assertNotEqual(body, row.body)
            self.assertLessEqual(depth(body, For | While), deepest.loops + 1)
            self.assertLessEqual(depth(body, object), max(deepest.levels, 1) + 2)

    def test_the_innermost_loop_stays_as_it_is(self):
        row = simplified(nest, "n -> n")
        self.assertEqual(list(walk.loops(flatten(row.body, Depth(9, 1)))), list(walk.loops(row.body))[-1:])

    def test_a_barrier_stays_outside_the_blocks(self):
        body = ()
        for name in "ijkl":
            body = (For(Var(name, INDEX), const(0), const(2), body),)
        (outer,) = flatten((For(Var("m", INDEX), const(0), const(2), (*body, Barrier())),), Depth(9, 2))
        self.assertEqual((outer.body[-1], depth((outer,), For | While)), (Barrier(), 3))
