"""Random graphs with views and writes, run on lazy arrays and on NumPy's.

`python -m tests.fusion.graphs FIRST COUNT [TARGET]` runs more. The target `python` compiles nothing.
"""

import functools
import operator
import random
import sys

import numpy as np

import gufunc
from tests.fusion import support
from tests.fusion.support import get, numbers

LENGTHS = 1, 2, 3, 5, 5, 8, 37
DTYPES = np.float64, np.float64, np.float32, np.int32, np.int8
LARGEST = 2**10  # values stay whole and small, so every result is exact in any order of summing
MOST_ELEMENTS = 4000


def as_python(ufunc):
    return gufunc.guvectorize(ufunc.signature, target="python")(ufunc.__wrapped__)


class Graph:
    """Each move takes a NumPy value, and gives functions for the lazy arrays and for NumPy's, and further operands."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.is_fused = seed % 2 == 1
        self.sources, self.steps, self.values, self.log = [], [], [], []
        self.moves = [getattr(self, name) for name in dir(self) if name.startswith("move_")]
        self.moves += [self.move_binary, self.move_reduce, self.move_slice, self.move_reshape]
        self.moves += [self.move_in_place, self.move_assign, self.move_fill]
        self.source([self.random.choice(LENGTHS) for _ in range(self.random.randint(1, 3))])

    def source(self, shape):
        array = numbers(*shape, dtype=self.random.choice(DTYPES), seed=self.random.getrandbits(32))
        self.sources.append(np.array(array, order=self.random.choice("CCCF")))
        text = f"source {array.dtype} with strides {self.sources[-1].strides}"
        return self.keep(text, (None, None, ()), self.sources[-1].copy("K"))

    def keep(self, text, step, array):
        self.log.append(f"{len(self.values)}: {text} -> {array.shape}")
        self.steps.append(step)
        self.values.append(array)
        return len(self.values) - 1

    def pick(self, fits=lambda array: True):
        found = [k for k, array in enumerate(self.values) if fits(array)]
        return found and found[-1 - min(int(self.random.expovariate(0.6)), len(found) - 1)]

    def partner(self, a):
        """An operand that broadcasts with `a`."""

        def fits(b):
            return all(p == q or 1 in (p, q) for p, q in zip(a.shape[::-1], b.shape[::-1]))

        if self.random.random() < 0.75:
            return self.pick(fits)
        return self.source([self.random.choice((n, n, 1)) for n in a.shape[self.random.randint(0, a.ndim) :]])

    def grow(self):
        first, move = self.pick(), self.random.choice(self.moves)
        if (made := move(self.values[first])) is None:
            return
        text, on_lazy, on_numpy, *others = made
        operands = [first, *others]
        expected = (on_numpy or on_lazy)(*(self.values[k] for k in operands))
        if is_exact(expected) or expected is self.values[first]:  # a write cannot be taken back
            self.keep(f"{text} of {operands}", (on_lazy, on_numpy or on_lazy, operands), expected)

    def move_binary(self, a):
        function = self.random.choice((np.add, np.multiply, np.maximum, np.less, np.add, np.fmin))
        return function.__name__, function, None, self.partner(a)

    def move_number(self, a):
        number = self.random.choice((2, -3, 2.0))
        return f"times {number}", lambda a: a * number, None

    def move_costly(self, a):
        return "floor division", lambda a: a // 2 + a % 3, None

    def move_where(self, a):
        return "where", lambda a, b: np.where(a > 0, b, 1), None, self.partner(a)

    def move_astype(self, a):
        dtype = self.random.choice((np.float32, np.int32, np.float64, bool))
        copy = self.random.random() < 0.5
        return f"astype {dtype} {copy=}", lambda a: a.astype(dtype, copy=copy), None

    def move_reduce(self, a):
        function, keepdims = self.random.choice((np.sum, np.max, np.min)), self.random.random() < 0.6
        some = tuple(k for k in range(a.ndim) if self.random.random() < 0.5)
        axis = self.random.choice((-1, -1, 0, None, some)) if a.ndim else None
        if a.size or function is np.sum:
            return f"{function.__name__} {axis} {keepdims}", lambda a: function(a, axis, keepdims=keepdims), None

    def move_transpose(self, a):
        axes = self.random.sample(range(a.ndim), a.ndim)
        return f"transpose {axes}", lambda a: a.transpose(axes), None

    def move_slice(self, a):
        choices = slice(None), slice(None), slice(1, None), slice(None, -1), slice(None, None, -1), slice(0, None, 2)
        index = [self.random.choice((*choices, -1) if n > 1 else choices[:1]) for n in a.shape]
        if a.ndim < 4 and self.random.random() < 0.3:
            index.insert(self.random.randint(0, a.ndim), None)
        index += [...] * (self.random.random() < 0.2)
        return f"index {index}", lambda a: a[tuple(index)], None

    def move_reshape(self, a):
        shape = self.random.choice(((-1,), a.shape[::-1], (*a.shape[:1], -1)))
        return f"reshape {shape}", lambda a: a.reshape(shape), None

    def move_broadcast(self, a):
        if a.ndim < 3:
            return "broadcast", lambda a: np.broadcast_to(a, (3, *a.shape)), None

    def move_concatenate(self, a):
        if a.ndim:
            axis, other = self.random.randrange(a.ndim), self.pick(lambda b: b.shape == a.shape)
            return f"concatenate {axis}", lambda a, b: np.concatenate([a, b], axis), None, other

    def move_view_or_copy(self, a):
        moves = {
            "copy": lambda a: a.copy(),
            "ravel": lambda a: a.ravel(),
            "real": lambda a: a.real,
            "T": lambda a: a.T,
            "expand_dims": lambda a: np.expand_dims(a, -1),
            "swapaxes": lambda a: a.swapaxes(0, -1),
        }
        name = self.random.choice(list(moves))
        return (name, moves[name], None) if a.ndim else None

    def move_assign(self, a):
        def assign(a, b):
            a[..., 1:] = b[..., :-1]
            return a

        if a.ndim and a.flags.writeable:
            other = self.pick(lambda b: b.shape == a.shape and (b.dtype == a.dtype or a.dtype != np.int8))
            # NumPy does not notice every overlap of two vectors with different strides.
            return "assign", assign, lambda a, b: assign(a, b.copy()), other

    def move_fill(self, a):
        index, number = self.random.choice((0, -1, slice(1, None), (..., 0))), self.random.randint(5, 9)

        def fill(a):
            a[index] = number
            return a

        if a.ndim and a.size and a.flags.writeable:
            return f"fill {index} with {number}", fill, None

    def move_in_place(self, a):
        def add(a):
            a += 1
            return a

        def negate_a_part(a):
            a[-1] *= -1
            return a

        def negate_rows(a):
            for row in a[:2]:
                row *= -1
            return a

        def raise_to_mirror(a):
            return np.maximum(a, a[::-1], out=a)

        moves = (add, negate_a_part, negate_rows, raise_to_mirror) if a.ndim and a.size else (add,)
        if a.dtype != bool and (np.isscalar(a) or a.flags.writeable):
            return (move := self.random.choice(moves)).__name__, move, None

    def move_kernel_in_place(self, a):
        def negate(ufunc):
            return lambda a: (ufunc(a), a)[1]

        if self.is_fused and a.ndim and a.size and a.dtype.kind == "f" and a.flags.writeable:
            return "kernel in place", negate(support.negate), negate(as_python(support.negate))

    def move_matmul(self, a):
        if a.ndim and a.dtype != bool:
            shape = self.random.choice((a.shape[-1:], (a.shape[-1], self.random.choice(LENGTHS))))
            return "matmul", np.matmul, None, self.source(shape)

    def move_ufunc(self, a):
        if a.ndim and a.size and a.dtype.kind == "f":
            ufunc, use = self.random.choice(
                [
                    *((each, operator.call) for each in (support.row_sum, support.centre, support.rises)),
                    (support.running_sum, operator.call),
                    (support.peak, lambda f, a: f(a)[1]),
                    (support.add, lambda f, a: f(a, a[..., ::-1])),
                    (support.running_sum, lambda f, a: f(a, axis=0)),
                ]
            )
            return ufunc.__name__, functools.partial(use, ufunc), functools.partial(use, as_python(ufunc))


def is_exact(array):
    return array.size <= MOST_ELEMENTS and np.all(np.abs(array.astype(float)) <= LARGEST)


def replay(steps, sources):
    """`steps` has a function and its operands for each value, and no function for a source."""
    values, remaining = [], iter(sources)
    for function, operands in steps:
        values.append(function(*(values[k] for k in operands)) if function else next(remaining))
    return values


def compiled(graph, sources, chosen, target):
    """What gives the chosen values. A fused function is passed the first source, and captures the others."""
    steps, (first, *others) = [(on_lazy, operands) for on_lazy, _, operands in graph.steps], sources

    def function(first, others=others):
        values = replay(steps, [first, *others])
        return [values[k] for k in chosen]

    if graph.is_fused:
        return functools.partial(gufunc.fuse(function, target=target), first)
    return gufunc.prepare(function(gufunc.lazy(first), map(gufunc.lazy, others)), target=target).run


def check(seed, target="auto", moves=11):
    graph = Graph(seed)
    for _ in range(moves):
        graph.grow()
    count = len(graph.values)
    # Early values are the bases of later views, and so show the writes.
    chosen = range(count) if target == "python" else sorted({count - 1, *graph.random.choices(range(count), k=3)})
    steps = [(on_numpy, operands) for _, on_numpy, operands in graph.steps]
    sources = [support.put(array.copy("K")) for array in graph.sources]
    try:
        run = compiled(graph, sources, chosen, target)
        for sign in 1, -1:
            contents = [np.multiply(array, sign, out=array.copy("K")) for array in graph.sources]
            for source, array in zip(sources, contents):
                source[...] = support.put(array)
            expected = replay(steps, [array.copy("K") for array in contents])
            for k, result in zip(chosen, run()) if sign == 1 or all(map(is_exact, expected)) else ():
                np.testing.assert_array_equal(get(result), expected[k], f"value {k}", strict=True)
            for source, array in zip(sources, contents):
                np.testing.assert_array_equal(get(source), array, "a source changed")
    except Exception as error:
        error.add_note("\n".join([f"seed {seed}, results {chosen}", *graph.log]))
        raise


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    for seed in range(first, first + count):
        check(seed, *sys.argv[3:])
    print(f"{count} graphs agree with NumPy")
