"""Tests of a rewrite of one loop: it is applied to the first loop of a kernel, and the whole is run."""

from gufunc.analysis.flow import sites
from gufunc.analysis.liveness import Liveness
from gufunc.analysis.loops import judge
from gufunc.ir import walk
from gufunc.ir.nodes import For, While
from gufunc.transform.context import Context
from gufunc.transform.promote import promote_in_loops
from gufunc.transform.simplify import simplify
from tests.transform.support import PassTest, simplified


class RewriteTest(PassTest):
    def rewritten(self, rewrite, kernel, layout="n -> n", dtypes=None, which=0):
        """The row, and its body after the rewrite of loop number `which`, or None if that refuses."""
        row = simplified(kernel, layout, dtypes)
        site = [site for site in sites(row.body, row.facts) if isinstance(site.statement, For | While)][which]
        new = rewrite(site.statement, Context(row.buffers, site.facts, Liveness(row.body).after(site.statement)))
        if new is None:
            return row, None
        body = simplify(walk.rewrite_statements(row.body, lambda s: new if s == site.statement else (s,)), row.facts)
        return row, simplify(promote_in_loops(body, row.buffers, row.facts), row.facts)

    def gives(self, verdicts, rewrite, *args, text=None, **keywords):
        """The result does what the kernel does, and its loops have these verdicts, fall-backs aside."""
        row, body = self.rewritten(rewrite, *args, **keywords)
        self.assertIsNotNone(body, "the rewrite refused")
        self.check(row, body, text)
        found = judge(body, row.buffers, row.facts, strict=False).values()
        self.assertEqual(" ".join(verdict.kind for verdict in found if not verdict.loop.rare), verdicts)

    def refuses(self, *args, **keywords):
        self.assertIsNone(self.rewritten(*args, **keywords)[1])
