"""Every pass is observed: dumped on request, verified in the tests, and otherwise left alone."""

import re
import unittest
from unittest import mock

import numpy as np

import gufunc
from gufunc.ir import passes
from gufunc.ir.nodes import Break, Kernel
from gufunc.ir.ops import const
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.ir.verify import Malformed
from gufunc.ir.walk import with_bodies
from gufunc.transform.restructure import REWRITES
from tests.backend.programs import loop, store
from tests.schedule.planning import arranged
from tests.support import ROOT, cpu_only, run_python
from tests.transform import kernels
from tests.transform.support import prepared

# Modules of `gufunc/transform` that only supply pieces of code to the passes of others.
PARTS = {"__init__", "bins", "box", "context", "memory", "place", "scan_shortcuts", "split", "streams", "team"}
PARTS |= {"order_bisect", "order_digits", "order_merge", "order_radix", "order_tiles", "writer"}
PARTS |= {"steady", "vectors"}
MARKED_BY_LEGALISE = {"comparisons", "if_convert", "unnest", "reciprocal", "flatten"}

AS_A_USER = """
import os, sys, numpy as np, gufunc
from tests.transform.kernels import total
os.dup2(1, 2)
gufunc.guvectorize(["void(f4[:], f4[:])"], "(n)->()", target="cpu")(total).explain(np.ones((9, 9), "f4"))
print(*(name for name in ("gufunc.ir.text", "gufunc.ir.verify") if name in sys.modules))
"""


@compiler_pass(Dialect.PREPARED)
def copied(body, memory=None):
    return tuple(with_bodies(statement, copied) for statement in body)


def observed(action):
    outputs = []
    with mock.patch.object(passes, "observers", [outputs.append]):
        action()
    return outputs


@cpu_only
class Passes(unittest.TestCase):
    def test_the_tests_verify_a_new_pass(self):
        with self.assertRaisesRegex(Malformed, "after test_passes.copied: there is no loop to leave"):
            copied((Break(),))

    def test_a_recursive_pass_is_observed_once(self):
        (output,) = observed(lambda: copied((loop(3, Break()),)))
        self.assertFalse(output.changed)

    def test_a_pass_is_checked_against_the_buffers_that_it_was_given(self):
        row = prepared(kernels.total, "n -> -")
        with self.assertRaisesRegex(Malformed, "b is not declared"):
            copied((store("b", 0, const(0)),), row.memory)

    def test_the_code_is_observed_from_the_front_end_to_the_program(self):
        outputs = observed(lambda: arranged(kernels.running_sum, "n -> n"))
        self.assertEqual([outputs[0].dialect, outputs[-1].dialect], [Dialect.LOWERED, Dialect.CUDA])
        self.assertLessEqual({"structure", "simplify", "parallelise", "scan", "share"}, {each.name for each in outputs})
        declined = {each.name.rpartition(".")[2] for each in outputs if not each.pieces}
        self.assertLessEqual(declined, {rewrite.__name__ for rewrite in REWRITES})

    def test_the_kernels_that_fusion_composes_are_observed(self):
        outputs = observed(lambda: gufunc.fuse(lambda x: (x * 3).sum(-1)).explain(np.ones((5, 7))))
        (composed,) = (each.pieces for each in outputs if each.name == "compose")
        self.assertEqual(list(map(type, composed)), [Kernel])

    def test_every_transformation_marks_a_pass(self):
        modules = [path for path in ROOT.glob("gufunc/transform/*.py") if path.stem not in PARTS | MARKED_BY_LEGALISE]
        self.assertEqual([path.name for path in modules if "compiler_pass(" not in path.read_text()], [])


@cpu_only
class Dumps(unittest.TestCase):
    def test_users_neither_see_nor_load_anything(self):
        self.assertEqual(run_python("-c", AS_A_USER, GUFUNC_DUMP_IR=""), "\n")

    def test_every_pass(self):
        dump = run_python("-c", AS_A_USER, GUFUNC_DUMP_IR="1")
        self.assertTrue(dump.startswith("# after lower\nkernel total(a: f32[n.size], out: f32[]):\n"), dump)
        self.assertIn("# after merge.merge_loops\n# no change\n", dump)
        self.assertIn("# after cpu_recipes.build\nprogram total(", dump)

    def test_some_passes(self):
        dump = run_python("-c", AS_A_USER, GUFUNC_DUMP_IR="lower,promote")
        names = re.findall("# after (.*)", dump)
        self.assertEqual(names, ["lower", "promote.promote_scalars", "promote.promote_in_loops"])
