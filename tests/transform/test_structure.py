"""Blocks and exits become branches, flags and breaks."""

from gufunc.ir import walk
from gufunc.ir.nodes import If
from gufunc.transform.simplify import tidy
from gufunc.transform.structure import structure
from tests.support import define
from tests.transform.support import PassTest, lowered


def depth(body):
    return max((1 + depth(s.then + s.orelse) for s in body if isinstance(s, If)), default=0)


class Structure(PassTest):
    def structured(self, kernel, layout, expected=None):
        row = lowered(kernel, layout)
        body = structure(row.body)
        self.check(row, body)
        if expected:
            self.assert_text(tidy(body, row.facts), expected)  # without the flags that nothing reads
        return body

    def test_continue_becomes_a_branch(self):
        def kernel(a, out):
            for i in range(len(a)):
                if a[i] < 0:
                    continue
                out[i] = a[i]

        expected = """
            for k in range(n.size):
                if f64(a[k]) < 0.0:
                    pass
                else:
                    out[k] = a[k]
        """
        self.structured(kernel, "n -> n", expected)

    def test_return_breaks_out_of_each_loop_in_turn(self):
        def kernel(a, out):
            for i in range(len(a)):
                for j in range(i):
                    if a[i] == a[j]:
                        return
            out[0] = a[0]

        expected = """
            return.left = False
            for k in range(n.size):
                return.left = False
                for k_1 in range(k):
                    if a[k] == a[k_1]:
                        return.left = True
                        break
                if return.left:
                    break
            if not return.left:
                out[] = a[0]
        """
        self.structured(kernel, "n -> -", expected)

    def test_else_of_a_while_loop_and_raise(self):
        def kernel(a, out):
            i = 0
            while i < len(a):
                if a[i] > 2:
                    break
                if a[i] != a[i]:
                    raise ValueError(i)
                i += 1
            else:
                print("none")
            out[0] = i

        self.structured(kernel, "n -> -")

    def test_many_exits_in_a_row_do_not_nest(self):
        exits = "".join(f"    if a[{k % 13}] > {3 - k / 8}: return\n    out[0] = {k}\n" for k in range(30))
        body = self.structured(define(f"def kernel(a, out):\n{exits}"), "n -> -")
        self.assertLess(depth(body), 5)
        self.assertEqual(walk.written(body), {"out"})
