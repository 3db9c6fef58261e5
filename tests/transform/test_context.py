"""What the rewrites of one loop share."""

from gufunc.ir import walk
from gufunc.ir.affine import polynomial
from gufunc.ir.nodes import INDEX, Var
from gufunc.transform.context import Context, duplicate, wrapping
from tests.transform.kernels import total
from tests.transform.support import PassTest, plain, simplified


class Pieces(PassTest):
    def test_a_guarded_load_is_zero_out_of_bounds(self):
        row = simplified(total, "n -> -")
        (element,) = walk.loads(*walk.operands(row.loop.body[0]))
        guarded = Context(row.buffers, row.facts, frozenset()).guarded(element)
        self.assertRegex(plain(guarded), r"a\[(\w+)\] if \1 >= 0 and \1 < n.size else")

    def test_the_users_integers_may_overflow(self):
        self.assert_text(wrapping(polynomial(Var("w", INDEX)) * 2 - 1), "w *% 2 -% 1")

    def test_a_duplicate_has_counters_of_its_own(self):
        row = simplified(total, "n -> -")
        copy = duplicate(row.body, "copy")
        self.assertNotIn(row.loop.counter, {*walk.expressions(copy), *walk.assigned(copy)})
        self.check(row, copy)
