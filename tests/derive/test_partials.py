"""Each partial derivative against central differences, and `pull` against `push`."""

import unittest

import numpy as np

from gufunc.derive.partials import carriers, pull, push
from gufunc.ir import ops
from gufunc.ir.evaluate import evaluate
from gufunc.ir.nodes import INDEX, Op, Var
from gufunc.ir.signatures import misuse
from gufunc.ir.walk import subexpressions
from tests.support import cpu_only

REAL, COMPLEX = np.dtype("f8"), np.dtype("c16")
SHAPES = [(REAL,), (COMPLEX,), (REAL, REAL), (COMPLEX, COMPLEX), (REAL, INDEX), (COMPLEX, INDEX), (REAL,) * 3]
ORDERED = {"max", "min", "maximum", "minimum", "fmax", "fmin", "mod", "floordiv"}


def operations():
    for name in sorted(ops.ALL - ops.BY_RECIPROCAL - ops.DETACH - {"bitcast"}):
        for dtypes in SHAPES:
            for result in (REAL, COMPLEX):
                if not misuse(name, dtypes, result) and not (name in ORDERED and COMPLEX in dtypes):
                    yield Op(name, tuple(Var(f"x{k}", dtype) for k, dtype in enumerate(dtypes)), result)


def number(dtype, random):
    if dtype == INDEX:
        return random.integers(-2, 4)
    return random.uniform(-3, 3) + (1j * random.uniform(-2, 2) if dtype == COMPLEX else 0)


@cpu_only
class Partials(unittest.TestCase):
    def test_both_directions_agree_with_central_differences(self):
        random, step = np.random.default_rng(0), 1e-6
        for operation in operations():
            for k, x in [(k, x) for k, x in enumerate(operation.args) if x.dtype != INDEX] * 8:
                at = {each.name: number(each.dtype, random) for each in operation.args}
                at |= {"t": number(x.dtype, random), "c": number(operation.dtype, random)}
                ahead, behind = (evaluate(operation, at | {x.name: at[x.name] + h * at["t"]}) for h in (step, -step))
                if not np.isfinite(ahead):
                    continue
                with self.subTest(operation=operation, k=k):
                    if k not in carriers(operation):
                        self.assertAlmostEqual(ahead, behind)
                        continue
                    pushed = push(operation, k, Var("t", x.dtype), operation, guard=True)
                    pulled = pull(operation, k, Var("c", operation.dtype), operation)
                    self.assertEqual((pushed.dtype, pulled.dtype), (operation.dtype, x.dtype))
                    for part in (*subexpressions(pushed), *subexpressions(pulled)):
                        if isinstance(part, Op):
                            self.assertIsNone(misuse(part.name, tuple(each.dtype for each in part.args), part.dtype))
                    tangent, cotangent = evaluate(pushed, at), evaluate(pulled, at)
                    np.testing.assert_allclose(tangent, (ahead - behind) / (2 * step), rtol=1e-5, atol=1e-7)
                    self.assertAlmostEqual((at["c"] * tangent).real, (cotangent * at["t"]).real)

    def test_a_guard_keeps_a_zero_seed_from_an_infinite_slope(self):
        x, seed = Var("x", REAL), Var("seed", REAL)
        for operation in (ops.op("sqrt", x), ops.op("log", x), ops.op("div", x, x), ops.op("pow", x, x)):
            for value in (0.0, -1.5, np.nan):
                for k in carriers(operation):
                    self.assertEqual(evaluate(pull(operation, k, seed, operation, True), {"x": value, "seed": 0}), 0)
