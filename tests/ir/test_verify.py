"""The verifier catches each kind of broken IR, and passes its sound twin."""

import unittest
from dataclasses import replace

import numpy as np

from gufunc.ir import nodes, ops
from gufunc.ir.nodes import (
    BOOL,
    INDEX,
    Assign,
    Barrier,
    Block,
    Break,
    Const,
    Copy,
    Effect,
    Exit,
    Fold,
    If,
    Op,
    Space,
    Var,
)
from gufunc.ir.ops import THREAD, TRUE, cast, const, op
from gufunc.ir.passes import Dialect
from gufunc.ir.verify import Malformed, verify
from gufunc.transform.team import Team
from tests.backend.programs import COUNTER, buffer, load, loop, store
from tests.support import cpu_only

F2, F4, F8 = map(np.dtype, ("f2", "f4", "f8"))
N, J, X, Y = nodes.size("n"), Var("j", INDEX), Var("x", F4), Var("y", F4)
A, K = buffer("a", F4, N, Space.OPERAND), buffer("k", INDEX, N, Space.OPERAND)
SUM = Fold((X,), (const(0, F4),), (Y,), (Assign(X, op("add", X, Y)),))
SHUFFLE = op("shuffle_xor", X, 1, 2**32 - 1)


def kernel(*body, buffers=(A, K)):
    return nodes.Kernel("kernel", buffers, body)


def program(*body, buffers=(A, K), blocks=const(1), threads=1):
    return nodes.Program("program", buffers, (N,), (nodes.Launch(body, blocks, threads),))


@cpu_only
class Checks(unittest.TestCase):
    def refuses(self, reason, code, dialect=Dialect.COMPOSED):
        with self.subTest(reason), self.assertRaisesRegex(Malformed, reason):
            verify(code, dialect)


class Types(Checks):
    def test_a_sound_kernel_passes(self):
        body = loop(N, If(op("lt", load("k", COUNTER, INDEX), 0), (Exit("all"),)), store("a", COUNTER, op("sqrt", X)))
        verify(kernel(Block("all", (body,)), loop(N, counter=J)), Dialect.LOWERED)

    def test_sorts_and_selections(self):
        scratch = [buffer(name, np.dtype(name), N, Space.SCRATCH) for name in ("u4", "u8", "i8")]
        verify(kernel(nodes.Sort("u4", N, "i8"), buffers=(A, K, *scratch)), Dialect.LOWERED)
        for reason, statement in {
            "keys are uint32 or uint64": nodes.Sort("i8", N),
            "u8 holds uint64, not int64": nodes.Sort("u4", N, "u8"),
            "u8 holds uint64, not uint32": nodes.Select("u4", N, N, "u8"),
            "k is an operand": nodes.Sort("u4", N, "k"),
            "a count or a rank is float32": nodes.Sort("u4", X),
        }.items():
            self.refuses(reason, kernel(statement, buffers=(A, K, *scratch)))
        self.refuses("`Sort` has no place", program(nodes.Sort("k", N)), Dialect.CPU)

    def test_operations(self):
        for value in [
            Op("add", (X, const(1.0, F8)), F4),
            Op("add", (X, X), F8),
            Op("add", (X,), F4),
            Op("lt", (X, X), F4),
            op("div", J, J),
            op("sqrt", J),
            op("erf", cast(X, np.dtype("c8"))),
            op("bitand", X, X),
            op("shl", TRUE, TRUE),
            op("and", J, J),
            op("select", J, X, X),
            op("select", TRUE, X, J),
            op("iadd", X, X),
            op("neg", cast(X, F2)),
            op("pow", X, const(2, np.dtype("i4"))),
            op("ldexp", X, X),
            op("abs", cast(X, np.dtype("c8"))),
            Op("bitcast", (X,), INDEX),
            Op("complex", (X, X), np.dtype("c16")),
        ]:
            self.refuses(f"`{value.name}` does not take", kernel(Assign(Var("z", value.dtype), value)))
        self.refuses("no operation `twist`", kernel(Assign(X, op("twist", X))))

    def test_statements(self):
        self.refuses("the value is int64, and must be float32, in `x = j`", kernel(Assign(X, J)))
        self.refuses("a holds float32, not int64", kernel(store("a", 0, J)))
        self.refuses("a holds float32, not float64", kernel(Assign(Var("z", F8), load("a", 0, F8))))
        self.refuses("the test is int64", kernel(If(J, ())))
        self.refuses("an index is float32", kernel(store("a", X, X)))
        self.refuses("a bound is float32", kernel(loop(X)))
        self.refuses("the counter is float32", kernel(loop(3, counter=X)))
        self.refuses("the mask is bool", (Barrier(TRUE),), Dialect.SCHEDULED)
        self.refuses("0.1 is not exactly a float32", kernel(Assign(X, Const(0.1, F4))))
        self.refuses("0 is no expression", kernel(If(TRUE, (nodes.Store("a", (0,), X),))))

    def test_effects_have_an_argument_for_each_slot(self):
        error = Effect(nodes.Raise(ValueError, ((nodes.Slot(),),)), (X,))
        verify(kernel(error), Dialect.LOWERED)
        self.refuses("has 1 arguments, and needs 2", program(error), Dialect.CPU)
        self.refuses("has 1 arguments, and needs 0", kernel(Effect(nodes.Print(("\n",)), (X,))))

    def test_folds(self):
        verify((loop(N, folds=(SUM,)),), Dialect.MARKED)
        bins = nodes.Bins(("bins",), const(3), J, (load("k", J, INDEX),))
        for reason, fields in {
            "the seed of x is int64": {"seed": (const(0),)},
            "an `other` for each": {"other": ()},
            "the value is int64": {"combine": (Assign(X, J),)},
            "the storage of x is int64": {"bins": bins},
        }.items():
            self.refuses(reason, (loop(N, folds=(replace(SUM, **fields),)),), Dialect.MARKED)


class Names(Checks):
    def test_one_meaning_for_each(self):
        self.refuses("x is both float32 and int64", kernel(Assign(X, X), Assign(Var("x", INDEX), J)))
        self.refuses("a names both a variable and a buffer", kernel(Assign(Var("a", F4), X)))
        self.refuses("two buffers have the name a", kernel(buffers=(A, A)))

    def test_buffers_are_declared_and_have_a_rank(self):
        self.refuses("b is not declared", kernel(store("b", 0, X)))
        self.refuses("a has rank 1, not 2", kernel(nodes.Store("a", (J, J), X)))
        self.refuses("b has rank 1, not 0", (store("b", 0, X), nodes.Store("b", (), X)))  # with no declarations
        matrix = replace(A, shape=(N, N))
        self.refuses("a has rank 1, not 2", program(nodes.Store("a", (J, J), X), buffers=(matrix,)), Dialect.CPU)

    def test_spaces(self):
        scratch, table = buffer("t", F4, N, Space.SCRATCH), buffer("t", F4, 2, Space.CONSTANT)
        self.refuses("operands must come first", kernel(buffers=(scratch, A)))
        self.refuses("t is a constant", kernel(store("t", 0, X), buffers=(table,)))
        self.refuses("shape of t may read only", kernel(buffers=(replace(scratch, shape=(J,)),)))
        self.refuses("t must be constant", program(buffers=(replace(scratch, space=Space.PRIVATE),)), Dialect.CPU)

    def test_copies(self):
        self.refuses("k holds int64, not float32", program(Copy("a", (J,), "k", (J,), 2)), Dialect.CUDA)
        self.refuses("to 16 bytes", program(Copy("k", (J,), "k", (J,), 4)), Dialect.CUDA)

    def test_the_host_knows_only_parameters(self):
        self.refuses("the host computes `j`", program(blocks=J), Dialect.CPU)
        self.refuses("n.size is a counter, a size or a parameter", program(Assign(N, J)), Dialect.CPU)
        self.refuses("n.size is a counter, a size or a parameter", kernel(Assign(N, J)))


class Control(Checks):
    def test_a_counter_names_its_loop_until_a_schedule_copies_loops(self):
        for reason, body in {
            "two loops have the counter i": (loop(N), loop(N)),
            "i is a counter": (Assign(COUNTER, J), loop(N)),
            "i is read outside its loop": (loop(N), Assign(J, COUNTER)),
        }.items():
            self.refuses(reason, body, Dialect.PREPARED)
            verify(body, Dialect.SCHEDULED)

    def test_no_body_ever_changes_its_counter_or_its_bounds(self):
        for reason, statement in {
            "an enclosing loop has the counter i": loop(N, loop(N)),
            "i is a counter": loop(N, Assign(COUNTER, J)),
            "changes j, which its bounds read": loop(J, If(TRUE, (Assign(J, N),))),
            "changes k, which its bounds read": loop(load("k", 0, INDEX), store("k", 1, J)),
            "the step must be positive": loop(N, step=const(0)),
            "must have constant bounds": loop(N, unroll=True),
        }.items():
            self.refuses(reason, program(statement), Dialect.CPU)

    def test_jumps_have_somewhere_to_go(self):
        self.refuses("no enclosing block", kernel(Block("one", ()), Exit("one")))
        self.refuses("the same label", kernel(Block("one", (Block("one", ()),))))
        self.refuses("no loop to leave", kernel(loop(N), If(TRUE, (Break(),))))

    def test_what_may_appear_at_which_stage(self):
        for construct, statement, allowed, forbidden in [
            ("Break", loop(N, Break()), Dialect.COMPOSED, Dialect.LOWERED),
            ("iadd", Assign(J, op("iadd", J, 1)), Dialect.PREPARED, Dialect.LOWERED),
            ("Block", Block("one", ()), Dialect.COMPOSED, Dialect.PREPARED),
            ("folds", loop(N, folds=()), Dialect.MARKED, Dialect.PREPARED),
            ("folds", loop(N, folds=()), Dialect.SCHEDULED, Dialect.CUDA),
            ("step", loop(N, step=const(2)), Dialect.SCHEDULED, Dialect.MARKED),
            ("thread", Assign(J, THREAD), Dialect.CPU, Dialect.MARKED),
            ("Barrier", Barrier(), Dialect.CUDA, Dialect.CPU),
            ("shuffle_xor", Assign(X, SHUFFLE), Dialect.CUDA, Dialect.CPU),
        ]:
            verify((statement,), allowed)
            self.refuses(f"`{construct}` has no place in {forbidden.value}", (statement,), forbidden)
        self.refuses("`SCRATCH` has no place", program(buffers=(buffer("t", F4, 2, Space.SCRATCH),)), Dialect.CUDA)
        self.refuses("`SHARED` has no place", kernel(buffers=(buffer("t", F4, 2, Space.SHARED),)))
        self.refuses("cannot have 2 threads", program(threads=2), Dialect.CPU)
        self.refuses("the whole right side", program(Assign(X, op("neg", SHUFFLE)), threads=32), Dialect.CUDA)


TEAM = Team(8)
LANE, (WAIT,), TEAM_NUMBER = TEAM.lane, TEAM.barrier(), op("idiv", THREAD, 8)
FLAG, POSITIVE = Var("flag", BOOL), op("gt", X, const(0, F4))
OWN = Assign(X, load("a", THREAD, F4))


class Divergence(Checks):
    def launch(self, *body):
        return program(*TEAM.prologue(), *body, buffers=(A, K, buffer("own", F4, 2, Space.PRIVATE)), threads=64)

    def converges(self, *body):
        verify(self.launch(*body), Dialect.CUDA)

    def diverges(self, *body, reason="varies among the 8 lanes"):
        self.refuses(reason, self.launch(*body), Dialect.CUDA)

    def butterfly(self, levels):
        step = *TEAM.receive("shuffle_xor", [Y], [X], op("shl", 1, J)), *SUM.combine
        return loop(levels, *step, counter=J, unroll=True)

    def test_a_branch_on_the_lane(self):
        self.diverges(TEAM.by_first((WAIT,)))
        self.diverges(If(op("lt", LANE, 4), (), TEAM.broadcast([X], None)))
        self.converges(TEAM.by_first((OWN,)), WAIT)

    def test_teams_may_part_where_a_block_may_not(self):
        taken = op("gt", load("k", TEAM_NUMBER, INDEX), 0)
        self.converges(If(taken, (WAIT,)))
        self.diverges(If(taken, (Barrier(),)), reason="threads of the block")
        self.diverges(If(taken, Team(32).barrier()), reason="32 lanes")
        self.converges(If(op("gt", load("k", ops.BLOCK, INDEX), 0), (Barrier(),)))

    def test_a_difference_flows_through_loads_branches_and_private_arrays(self):
        self.diverges(OWN, If(POSITIVE, (WAIT,)))
        self.diverges(TEAM.by_first((Assign(FLAG, TRUE),)), If(FLAG, (WAIT,)))
        self.diverges(OWN, store("own", 0, X), Assign(X, load("own", 0, F4)), If(POSITIVE, (WAIT,)))
        self.converges(OWN, Assign(X, load("a", 0, F4)), If(POSITIVE, (WAIT,)))

    def test_loops_whose_lanes_run_unequally_often(self):
        self.diverges(loop(LANE, WAIT))
        self.diverges(nodes.While((WAIT, TEAM.by_first((Break(),)))))
        self.diverges(loop(N, If(POSITIVE, (WAIT,)), OWN))  # from the second iteration on
        self.diverges(loop(LANE, Assign(FLAG, TRUE)), If(FLAG, (WAIT,)))
        self.converges(loop(TEAM_NUMBER, loop(N, TEAM.by_first((Break(),)), counter=J), WAIT))

    def test_a_broadcast_or_a_whole_butterfly_makes_lanes_agree(self):
        self.converges(OWN, *TEAM.broadcast([X], None), If(POSITIVE, (WAIT,)))
        self.converges(OWN, self.butterfly(3), If(POSITIVE, (WAIT,)))
        self.diverges(OWN, self.butterfly(2), If(POSITIVE, (WAIT,)))
        self.diverges(OWN, *TEAM.receive("shuffle_up", [X], [X], const(1)), If(POSITIVE, (WAIT,)))
        self.diverges(OWN, *TEAM.receive("shuffle_xor", [X], [X], const(1)), If(POSITIVE, (WAIT,)))

    def test_a_mask_names_the_threads_own_team(self):
        self.diverges(Barrier(const(255)), reason="not that of the thread's own team")
        self.diverges(Barrier(N), reason="does not follow from the thread's index")
