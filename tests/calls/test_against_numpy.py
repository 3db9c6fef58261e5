"""Random calls, right and wrong, agree with `np.matmul` and `np.vecdot` on results and on the types of errors."""

import unittest

import numpy as np

from tests.calls.kernels import MMM, VVV, Case, dot, dot_rows, fetched, matmul, multiply_matrices, placed
from tests.support import build, cpu_only

try:
    from hypothesis import HealthCheck, given, seed, settings
    from hypothesis import strategies as st
except ImportError:
    raise unittest.SkipTest("needs hypothesis") from None

LENGTHS = st.sampled_from([2, 3, 5, 1, 2, 3, 5, 0])
RARELY = st.sampled_from([False] * 11 + [True])


def examples(count):
    return settings(max_examples=count, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@st.composite
def operands(draw, shape, dtypes=("f8",)):
    """A function that makes equal views of this shape, with axes permuted, reversed and spread out in memory."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, -1, 2])) for _ in shape]
    whole = [shape[axis] * abs(steps[axis]) for axis in order]
    values = (
        np.random.default_rng(draw(st.integers(0, 9))).integers(-9, 10, whole).astype(draw(st.sampled_from(dtypes)))
    )
    index = (*(slice(None, None, step) for step in steps), ...)
    return lambda place: place(values).transpose(np.argsort(order).tolist())[index]


@st.composite
def arranged(draw, loop, core, moved):
    """A shape with the core dimensions last or anywhere, and their axes."""
    rank = len(loop) + len(core)
    axes = draw(st.permutations(range(rank)))[: len(core)] if moved else range(len(loop), rank)
    lengths, rest = dict(zip(axes, core)), iter(loop)
    shape = [lengths[axis] if axis in lengths else next(rest) for axis in range(rank)]
    if draw(RARELY):
        shape = draw(st.lists(LENGTHS, max_size=rank + 1))
    axes = tuple(axis - rank * draw(st.booleans()) for axis in axes)
    return shape, tuple(draw(st.lists(st.integers(-4, 4), max_size=2))) if draw(RARELY) else axes


@st.composite
def calls(draw, matrices):
    loop, (m, k, n) = draw(st.lists(LENGTHS, max_size=2)), (draw(LENGTHS) for _ in range(3))
    left, right = ([size] if matrices and draw(st.integers(0, 3)) else [] for size in (m, n))
    keywords, mode = {}, draw(st.sampled_from(["last", "axes"] if matrices else ["last", "axes", "axis"]))
    result = left + right
    if draw(RARELY) or not matrices and draw(st.booleans()):
        keywords["keepdims"] = draw(st.booleans())
        result += [1] * keywords["keepdims"]
    shapes = []
    for core in (left + [k], [k] + right):
        own = [length if draw(st.integers(0, 3)) else 1 for length in loop[draw(st.integers(0, 1)) :]]
        shapes.append(draw(arranged([] if matrices and len(core) == 1 else own, core, mode == "axes")))
    shapes.append(draw(arranged(loop, result, mode == "axes")))
    if mode == "axes":
        keywords["axes"] = [axes for _, axes in shapes][: draw(st.sampled_from([3, 3, 3, 2]))]
    if mode == "axis" or draw(RARELY):
        keywords["axis"] = draw(st.sampled_from([-1, -1, -1, 0, 0, 1, -2, 3]))
    makers = [draw(operands(shapes[0][0])), draw(operands(shapes[1][0], ("f8", "f4", "i2")))]
    if draw(st.booleans()):
        makers.append(draw(operands(shapes[2][0], ("f8", "f8", "f8", "f4", "c16", "i8"))))
    return makers, keywords


def outcome(function, arrays, keywords):
    try:
        return function(*arrays, **keywords), None
    except (TypeError, ValueError) as error:
        return None, next(kind for kind in (np.exceptions.AxisError, ValueError, TypeError) if isinstance(error, kind))


class AgainstNumPy(Case):
    def agree(self, ours, theirs, call, place):
        makers, keywords = call
        want, error = outcome(theirs, [make(np.array) for make in makers], keywords)
        arrays = [make(place) for make in makers]
        got, our_error = outcome(ours, arrays, keywords)
        self.assertIs(our_error, error)
        if error is None:
            self.same(fetched(got), want)
        if len(arrays) == 3 and error is None:
            self.assertIs(got, arrays[2])
        for array, make in zip(arrays if error else arrays[:2], makers):
            self.same(fetched(array), make(np.array))

    @seed(1)
    @examples(25)
    @given(calls(matrices=True), st.sampled_from([np.array, placed]))
    def test_matmul(self, call, place):
        self.agree(matmul, np.matmul, call, place)

    @seed(2)
    @examples(25)
    @given(calls(matrices=False), st.sampled_from([np.array, placed]))
    def test_vecdot(self, call, place):
        self.agree(dot, np.vecdot, call, place)

    # Run as Python, which compiles nothing, the same rules can meet many more calls.
    python_matmul = build(multiply_matrices, MMM, "(m?,k),(k,n?)->(m?,n?)", target="python")
    python_dot = build(dot_rows, VVV, "(n),(n)->()", target="python")

    @cpu_only
    @seed(3)
    @examples(600)
    @given(calls(matrices=True))
    def test_matmul_rules(self, call):
        self.agree(self.python_matmul, np.matmul, call, np.array)

    @cpu_only
    @seed(4)
    @examples(600)
    @given(calls(matrices=False))
    def test_vecdot_rules(self, call):
        self.agree(self.python_dot, np.vecdot, call, np.array)
