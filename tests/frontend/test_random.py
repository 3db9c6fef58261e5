"""`np.random.default_rng` against NumPy's own, in the interpreter. tests/runtime/test_draws.py compiles."""

import unittest

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gufunc import vectorize
from gufunc.errors import CompileError, GlobalDraw, OutsideLanguage
from gufunc.frontend.library.random.methods import GENERATOR_METHODS
from gufunc.ir import walk
from gufunc.ir.interpret import interpret
from gufunc.ir.nodes import Effect
from tests.frontend.harness import lowered
from tests.support import cpu_only, define

ROOM = 8, 500
SEEDS = [0, 1, 2**32 - 1, 2**32, 2**63 + 12345]
ROW = np.array([0.1, 0.0, 0.4, 0.2, 0.05, 0.25])
OUTER = np.random.default_rng(0)
OUTER_STATE = np.random.RandomState(0)


def record(result, out):
    """The type, also as an operand of a narrower array, the shape and the exact values."""
    array = np.asarray(result)
    weak = (np.ones(1, np.int8) * result).dtype.itemsize * 10 + (np.ones(1, np.float32) * result).dtype.itemsize
    out[0], out[1], out[2], out[3] = ord(array.dtype.kind), array.dtype.itemsize, weak, array.ndim
    out[4] = len(array) if array.ndim else 0
    for k, x in enumerate(array.flat):
        if array.dtype.kind == "f":
            out[5 + 2 * k] = x
        else:
            out[5 + 2 * k], out[6 + 2 * k] = np.uint64(x) >> np.uint64(32), np.uint32(x)


def kernel_of(lines):
    """The last line lists the results. One more draw shows that both generators have come equally far."""
    *before, last = lines.split("\n")
    results = [f"record({each}, out[{row}])" for row, each in enumerate(last.split(";"))]
    body = ["rng = np.random.default_rng(seed)", *before, *results, "out[-1, -1] = rng.integers(1000000)"]
    return define("def kernel(seed, a, out):\n    " + "\n    ".join(body), globals())


def outcomes(lines, seeds=SEEDS, dtype="u8", **options):
    """For each seed, the output and the error of the IR, and those of Python."""
    function = kernel_of(lines)
    kernel = lowered(function, [(dtype, ""), ("f8", "n")], [("f8", "km")], **options)
    for seed in map(np.dtype(dtype).type, seeds):
        got, want, error = np.zeros(ROOM), np.zeros(ROOM), None
        outcome = interpret(kernel, [np.array(seed), ROW.copy(), got])
        try:
            function(seed, ROW.copy(), want)
        except (ValueError, OverflowError) as raised:
            error = raised
        yield (got, outcome.error), (want, error)


def twice(rng):
    return rng.random() - rng.random()


def stepped(rng, x):
    return rng, x + rng.normal()


@vectorize
def seeded_noise(seed):
    return np.random.default_rng(seed).random()


@cpu_only
class Case(unittest.TestCase):
    def agree(self, *cases, **options):
        for lines in cases:
            with self.subTest(lines):
                for (got, error), (want, expected) in outcomes(lines, **options):
                    self.assertEqual((error, expected), (None, None))
                    whole = want == np.floor(want)
                    assert_array_equal(got[whole], want[whole])
                    assert_allclose(got, want, 1e-6 if "float32" in lines else 1e-13)


# Lines of calls. Between them they reach every method, and each algorithm of a method.
DISTRIBUTIONS = """
    rng.random(); rng.random(3); rng.random((2, 2), np.float32); rng.random(dtype="float32"); rng.random(())
    rng.uniform(); rng.uniform(-1, a, (2, 6)); rng.standard_normal(20); rng.standard_normal(5, np.float32)
    rng.normal(); rng.normal(a, 2); rng.normal(a[:2, None], [1, 2, 3]); rng.normal(size=0); rng.lognormal(1, a)
    rng.exponential(2.0, 20); rng.standard_exponential(5, np.float32); rng.standard_gamma(2.5)
    rng.gamma([0, 0.05, 0.5, 1, 1.01, 40, np.nan, np.inf], 2, (2, 8)); rng.beta([1e-200, 1e-4, 0.5, 3], a[2] + 1e-200)
    rng.chisquare(3); rng.f(3, 5); rng.standard_t(4); rng.standard_cauchy(2); rng.pareto(3); rng.power(2)
    rng.weibull(a); rng.rayleigh(2); rng.laplace(1, 2, 4); rng.logistic(1, 2); rng.gumbel(1, 2)
    rng.triangular(0, a, 1); rng.poisson(); rng.poisson([0, 0.3, 9.9, 10, 25, 1e6], (3, 6))
    rng.binomial(10, 0.5); rng.binomial([[0], [7], [100], [10**6]], [0, 0.01, 0.4, 0.5, 0.9, 1], (2, 4, 6))
    rng.geometric([1e-30, 0.01, 0.5, 1]); rng.negative_binomial([0.5, 30], 0.3); rng.logseries(a, (2, 6))
    rng.wald(1, a + 1); rng.vonmises(3, [0, 1e-6, 2, 1e7, np.nan]); rng.zipf([1.01, 2, 2000], (2, 3))
    rng.noncentral_chisquare([[0.5], [4]], [0, 3, np.nan]); rng.multinomial(50, a, 2); rng.dirichlet(a / 9 * (seed > 1))
    rng.dirichlet([1, 0, 2.5], (2, 2)); rng.hypergeometric([[0], [12], [500]], [30, 10**6], [[[3]], [[15]], [[28]]])
    rng.integers(10); rng.integers(-3, 4, 7); rng.integers(5, 6, 3); rng.integers(1, 6, 5, endpoint=True)
    rng.integers(0, [2**31 + 1, 2**32 - 1, 2**32, 2**32 + 1, 2**62 + 1], (2, 5)); rng.integers(3, 3, 0)
    rng.integers(-(2**62) * 2, np.iinfo(np.int64).max, 2, endpoint=True); rng.integers(len(a), dtype=int)
    rng.integers(5, np.iinfo(np.uint64).max, 3, np.uint64); rng.integers(-128, 128, 6, np.int8); rng.integers(7.9)
    rng.integers(130, size=9, dtype="u1"); rng.integers([9, 40000], dtype="u2"); rng.integers(2, size=40, dtype=bool)
    rng.integers(-5, 2**31, dtype=np.int32); [rng.integers(9, dtype=np.int8) for _ in range(3)][2]
    rng.choice(5); rng.choice(a); rng.choice(a, (2, 3)); rng.choice([3, 5, 7], 4); rng.choice(a.reshape(3, 2))
    rng.choice(a.reshape(2, 3), 2, axis=1); rng.choice(6, p=a); rng.choice(a, 9, p=a); rng.choice(6, 5, False, a)
    rng.choice(a, 6, replace=False); rng.choice(10**12, (2, 2), False); rng.choice(9, 4, False, shuffle=False)
    rng.choice(7, replace=False); rng.choice(0, 0); rng.permutation(7); rng.permutation(a)
    rng.permutation(a.reshape(2, 3), axis=1); rng.permutation([4, 5, 6])
    (rng.shuffle(a), a)[1]; (rng.shuffle(a.reshape(3, 2)), a)[1]; (rng.shuffle(a.reshape(2, 3), 1), a)[1]
    (rng.random(out=a[1:]), a)[1]
"""


class Distributions(Case):
    def test_each_gives_numpys_numbers_and_types(self):
        self.agree(*DISTRIBUTIONS.strip().splitlines(), seeds=SEEDS[1::3])

    def test_no_method_is_left_out(self):
        self.assertEqual({name for name in GENERATOR_METHODS if f"rng.{name}(" not in DISTRIBUTIONS}, set())

    def test_a_large_share_of_a_large_population(self):
        self.agree("rng.choice(10001, 201, replace=False)", seeds=[3])

    def test_weak_scalars_change_no_draw(self):
        lines = "rng.normal(); rng.integers(7); rng.poisson(12); rng.choice(5, p=[0.2] * 5); rng.permutation(5)"
        self.agree(lines, seeds=SEEDS[3:], weak_scalars=True)

    def test_what_numpy_refuses(self):
        calls = """normal(0, -a[0]); exponential(a - 0.3); gamma(-1); uniform(1, 0); uniform(0, np.inf); poisson(np.nan)
            poisson(1e19); binomial(-1, 0.5); binomial(3, 1.5); integers(len(a), 6); integers(300, dtype=np.uint8)
            integers(-1, 5, dtype=np.uint64); choice(0); choice(a, 7, False); choice(5, p=a); choice(6, p=a * 2)
            choice(6, 6, False, a); choice(2, p=[-1, 2]); normal(a, 1, 5); random(-1)"""
        calls = [call.strip() for call in calls.replace("\n", ";").split(";")]
        lines = [f"if seed == {number}: rng.{call}" for number, call in enumerate(calls)]
        for call, ((_, error), (_, expected)) in zip(calls, outcomes("\n".join([*lines, "0"]), range(len(calls)))):
            with self.subTest(call):
                self.assertIsNotNone(expected)
                self.assertIs(type(error), type(expected))

    def test_constant_parameters_and_an_unsigned_seed_need_no_check(self):
        lines = "rng.normal(1, 2) + rng.integers(1, 7) + rng.poisson(3) + rng.binomial(5, 0.5) + rng.uniform(0, 2)"
        kernel = lowered(kernel_of(lines), [("u8", ""), ("f8", "n")], [("f8", "km")])
        self.assertEqual([each for each in walk.statements(kernel.body) if isinstance(each, Effect)], [])


class Seeds(Case):
    def test_one_integer(self):
        self.agree("rng.random()")
        self.agree("rng.random()", seeds=[0, 127], dtype="i1")

    def test_several_integers(self):
        seeds = "[seed, 7]", "(1, seed, 0, seed, seed)", "np.full(3, seed)", "seed + 1", "rng"
        self.agree(";".join(f"np.random.default_rng({each}).random()" for each in seeds))

    def test_a_negative_one_is_an_error(self):
        (((_, error), (_, expected)),) = outcomes("rng.random()", [-1], "i8")
        self.assertEqual((type(error), type(expected)), (ValueError, ValueError))


class Order(Case):
    """No draw is repeated, dropped or moved."""

    def agree(self, *cases):
        super().agree(*cases, seeds=SEEDS[:4])

    def test_arrays_of_draws_that_are_read_twice_in_part_or_never(self):
        self.agree(
            "x = rng.random(3) * 2\ny = rng.random()\nx[::-1] - x + y",
            "rng.normal(size=5)[3]",
            "unused = rng.random(4) + rng.random()\nrng.random()",
            "doubled = a * 2\nrng.shuffle(a)\ndoubled + a",
            "picked = rng.choice(a.reshape(3, 2))\na[:] = 0\npicked",
            "seeded_noise(rng.integers(99, size=3))",
        )

    def test_pythons_order_of_evaluation(self):
        self.agree(
            "a[rng.integers(6)] = rng.random()\na[rng.integers(6)] += rng.random()\na",
            "0.2 < rng.random() < rng.random() or rng.random() < 0.5",
            "rng.random() if rng.random() < 0.5 else twice(rng)",
            "np.array([rng.random() for x in a if rng.random() < 0.5])",
            "np.float64(sum(rng.random() for x in a)); any(x < 0.5 for x in rng.random(4)) + 1",
            "n = 0\nwhile rng.random() < 0.7:\n    n += rng.poisson(2)\nn",
        )

    def test_names_share_one_generator(self):
        self.agree(
            "x = 0.0\nfor i in range(3):\n    rng, x = stepped(rng, x)\nx",
            "other = np.random.default_rng(5)\nchosen = rng if seed % 2 else other\nchosen.random() - other.random()",
            "if seed > 1:\n    rng = np.random.default_rng(9)\nrng.integers(9, size=3)",
            "for i in range(6):\n    a[i] = np.random.default_rng([seed, i]).normal()\na",
        )


@cpu_only
class Refusals(unittest.TestCase):
    def test_what_would_not_give_numpys_numbers(self):
        for lines, reason in {
            "any(rng.random() < x for x in a)": "only in part",
            "np.random.default_rng().random()": "needs a seed",
            "np.random.default_rng(a[0]).random()": "needs a seed",
            "OUTER.random()": "made outside the kernel",
            "OUTER_STATE.normal()": "made outside the kernel",
            "rng.random(out=a.reshape(2, 3).T)": "C order",
            "for x in a:\n    rng = np.random.default_rng(rng.integers(9))\n0": "another generator",
        }.items():
            with self.subTest(lines), self.assertRaisesRegex(CompileError, reason) as caught:
                next(outcomes(lines))
            self.assertIs(type(caught.exception), OutsideLanguage)

    def test_the_global_generator_lowers_only_with_a_seed_for_each_row(self):
        with self.assertRaisesRegex(GlobalDraw, "default_rng"):
            next(outcomes("np.random.normal()"))
