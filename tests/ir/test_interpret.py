"""The interpreter against the compiled back end, and on each kind of statement."""

import unittest

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gufunc.ir import ops
from gufunc.ir.interpret import UNINITIALISED, UndefinedBehaviour, interpret, interpret_body
from gufunc.ir.nodes import BOOL, INDEX, Assign, Break, Copy, If, Op, Space, Var, While
from gufunc.ir.ops import cast, const, op
from tests.backend.programs import COUNTER, buffer, elementwise, load, loop, store
from tests.backend.test_operations import EXTREMES, edges, pairs
from tests.frontend.harness import lowered
from tests.support import cpu_only

TWO_ARGUMENTS = "atan2 hypot fmod copysign nextafter".split()
ROUNDED = {*ops.MATH - {*"sqrt floor ceil trunc rint fmod copysign nextafter".split()}, "pow"}
TABLE = np.array([3.0, 4.0])


def formulas_of(dtype):
    a, b = load("a", COUNTER, dtype), load("b", COUNTER, dtype)
    binary, unary = ["add", "sub", "mul", *EXTREMES, *sorted(ops.COMPARISONS)], ["neg"]
    others = [*(op(name, op("lt", a, b), a, b) for name in ("select", "blend")), op("fma", a, b, a), cast(a, BOOL)]
    if dtype.kind in "iu":
        binary += "floordiv mod pow bitand bitor bitxor shl shr".split()
        binary += ["mulhi"] * (dtype == np.uint64)
        unary += ["abs", "invert"]
        others += [op(name, cast(a, BOOL), op("not", cast(b, BOOL))) for name in ("and", "or")]
    elif dtype.kind == "f":
        binary += ["div", "floordiv", "mod", "pow", *TWO_ARGUMENTS]
        unary += ["abs", *sorted((ops.MATH | ops.PREDICATES) - {"not", *TWO_ARGUMENTS})]
        others += [op("ldexp", a, -3), Op("bitcast", (a,), np.dtype(f"u{dtype.itemsize}"))]
    else:
        binary += ["div"]
        unary += ["conj", "detach"]
        parts = [Op(name, (a,), np.finfo(dtype).dtype) for name in ("real", "imag", "abs")]
        others += [*parts, Op("complex", (parts[1], parts[0]), dtype)]
    return {each.name: each for each in [*(op(n, a, b) for n in binary), *(op(n, a) for n in unary), *others]}


def interpreted(formula, **inputs):
    out = np.zeros(len(inputs["a"]), formula.dtype)
    interpret_body((loop(len(out), store("out", COUNTER, formula)),), (), {**inputs, "out": out})
    return out


class Operations(unittest.TestCase):
    def compare(self, formulas, **inputs):
        compiled = elementwise({name: lambda _, each=each: each for name, each in formulas.items()}, **inputs)
        for name, formula in formulas.items():
            with self.subTest(name, dtype=inputs["a"].dtype), np.errstate(all="ignore"):
                got, kind = interpreted(formula, **inputs), formula.args[0].dtype.kind
                if (name in ROUNDED and kind == "f") or (name in ("abs", "div") and kind == "c"):
                    limits = np.finfo(got.dtype)
                    # An error in the last bit may take the largest number to infinity.
                    finite = (np.clip(each, limits.min, limits.max) for each in (got, compiled[name]))
                    assert_allclose(*finite, 64 * limits.eps, limits.tiny)
                else:
                    assert_array_equal(got, compiled[name], strict=True)

    def test_numbers_of_every_kind(self):
        for dtype in map(np.dtype, ("int8", "uint64", "float32", "float64", "complex128")):
            a, b = pairs(np.array([0, 1, 2j, 3 - 4j, -0.5 + 2j, 3 + 1j]) if dtype.kind == "c" else edges(dtype))
            self.compare(formulas_of(dtype), a=a, b=b)

    def test_indices(self):
        a, b = load("a", COUNTER, INDEX), load("b", COUNTER, INDEX)
        formulas = {name: op(name, op("abs", a) if name in ("idiv", "imod") else a, b) for name in sorted(ops.INDEXING)}
        self.compare(formulas, a=np.array([0, 5, 2**40, -3]), b=np.array([3, 7, 1000, 8]))

    def test_no_operation_is_left_out(self):
        tested = {name for dtype in "bLfD" for name in formulas_of(np.dtype(dtype))}
        elsewhere = ops.HARDWARE | ops.INDEXING | ops.BY_RECIPROCAL | ops.SETTLE  # only passes make or remove these
        self.assertEqual(ops.ALL - elsewhere - tested, {"not"})  # which is inside `and` and `or`


@cpu_only
class Statements(unittest.TestCase):
    def test_a_kernel_with_jumps_scratch_constants_and_effects(self):
        def kernel(a, limit, out):
            ordered = np.sort(a)
            for i, x in enumerate(ordered):
                if x < 0:
                    continue
                if x > limit:
                    raise KeyError(i, f"{i}", f"{x:.1f}!")
                print("at", i)
                out[0] += x * TABLE[i % 2]

        lowering = lowered(kernel, [("f8", "n"), ("f8", "")], [("f8", "")])
        out = np.zeros(())
        outcome = interpret(lowering, [np.array([9.0, 2, -1, 1]), np.array(5.0), out])
        self.assertEqual((out, outcome.printed), (10, "at 1\nat 2\n"))
        self.assertEqual(repr(outcome.error), "KeyError(3, '3', '9.0!')")

    def test_steps_breaks_copies_and_unassigned_variables(self):
        a, count = np.arange(8), Var("count", INDEX)
        counting = While((Assign(count, op("add", count, 1)), If(op("ge", count, COUNTER), (Break(),))))
        body = loop(8, Copy("a", (COUNTER,), "t", (const(1),), 2), counting, step=const(5))
        outcome = interpret_body((store("t", 1, const(-1)), body), [buffer("t", INDEX, 3, Space.SCRATCH)], {"a": a})
        assert_array_equal(a, [-1, UNINITIALISED, 2, 3, 4, -1, UNINITIALISED, 7])
        self.assertEqual(outcome.variables["count"], 5)

    def test_what_has_no_meaning_is_an_error_unless_it_is_guarded(self):
        x, arrays = Var("x", INDEX), {"a": np.arange(3)}
        for value in load("a", -1, INDEX), load("a", 3, INDEX), op("idiv", -1, 2), op("imul", 2**62, 2):
            with self.subTest(value), self.assertRaises(UndefinedBehaviour):
                interpret_body((Assign(x, value),), (), arrays)
            guarded = interpret_body((Assign(x, op("select", ops.FALSE, value, 4)),), (), arrays)
            self.assertEqual(guarded.variables, {"x": 4})
        for statement in store("a", 3, x), Copy("a", (const(2),), "a", (const(0),), 2), Break():
            with self.subTest(statement), self.assertRaises(UndefinedBehaviour):
                interpret_body((statement,), (), arrays)
