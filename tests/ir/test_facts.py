"""The prover of inequalities never claims what a search can refute, and proves what schedules rely on."""

import itertools
import random
import unittest

from gufunc.ir.affine import minus, plus, times
from gufunc.ir.evaluate import evaluate
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX, Var
from gufunc.ir.ops import TRUE, const, op
from tests.support import cpu_only

n, i, j, w = (Var(name, INDEX) for name in "nijw")
TRIANGLE = Facts().given(n, 0, 5).counting(i, const(0), n).counting(j, const(0), i)


def random_expression(rng, depth):
    if not depth:
        return rng.choice([n, i, j, const(rng.randint(-2, 3))])
    name = rng.choice(["add", "sub", "sub", "mul", "min", "max", "floordiv", "mod"])
    return op(name, random_expression(rng, rng.randrange(depth)), random_expression(rng, depth - 1))


@cpu_only
class Proofs(unittest.TestCase):
    def test_no_proof_has_a_counterexample(self):
        points = [point for point in itertools.product(range(6), repeat=3) if point[2] < point[1] < point[0]]
        values, rng, proved = dict(zip("nij", zip(*points))), random.Random(0), 0
        for _ in range(3000):
            value, guard = (
                random_expression(rng, 3),
                op(rng.choice(["lt", "ge", "eq", "ne"]), i, random_expression(rng, 1)),
            )
            if TRIANGLE.assuming(guard, True).nonnegative(value):
                proved += 1
                self.assertTrue(((evaluate(value, values) >= 0) | ~evaluate(guard, values)).all(), (guard, value))
        self.assertGreater(proved, 500)

    def test_reversed_and_flattened_indices_are_in_bounds(self):
        self.assertTrue(TRIANGLE.contains((n,), (minus(n, plus(i, 1)),)))
        self.assertTrue(TRIANGLE.contains((times(n, n),), (plus(times(i, n), j),)))
        self.assertFalse(TRIANGLE.contains((n,), (plus(i, 1),)))

    def test_a_guard_bounds_an_unknown(self):
        self.assertFalse(TRIANGLE.nonnegative(minus(i, w)))
        self.assertTrue(TRIANGLE.assuming(op("ge", i, w), True).nonnegative(minus(i, w)))

    def test_arithmetic_that_may_wrap_decides_nothing(self):
        self.assertEqual(TRIANGLE.decide(op("gt", op("add", i, 1), i)), TRUE)
        self.assertIsNone(TRIANGLE.decide(op("gt", op("add", w, 1), w)))
        self.assertIsNone(TRIANGLE.decide(op("ge", op("mul", i, 2**62), 0)))
