"""Random graphs, built at once on lazy arrays and on NumPy's. `python -m tests.fusion.graphs FIRST COUNT` runs more."""

import random
import sys

import numpy as np

import gufunc
from tests.fusion import support
from tests.fusion.support import get, lazy, numbers

LENGTHS = 1, 2, 3, 5, 5, 8, 37
DTYPES = np.float64, np.float64, np.float32, np.int32, np.int8
LARGEST = 2**10  # values stay whole and small, so every result is exact in any order of summing
MOST_ELEMENTS = 4000


def numpy_rises(a):
    later = np.concatenate([a[..., 1:], a[..., -1:]], -1)
    return np.where(later > a, later, 0)


class Graph:
    """Each move takes a NumPy value, and gives functions for the lazy arrays and for NumPy's, and further operands."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.values, self.log = [], []
        self.moves = [getattr(self, name) for name in dir(self) if name.startswith("move_")]
        self.moves += [self.move_binary, self.move_binary, self.move_reduce]
        self.source([self.random.choice(LENGTHS) for _ in range(self.random.randint(1, 3))])

    def source(self, shape):
        array = numbers(*shape, dtype=self.random.choice(DTYPES), seed=self.random.getrandbits(32))
        flipped = self.random.random() < 0.25
        wrapped = gufunc.lazy(support.put(array.T.copy()).T) if flipped else lazy(array)
        return self.keep(f"source {array.shape} {array.dtype} flipped={flipped}", wrapped, array)

    def keep(self, text, wrapped, array):
        self.log.append(f"{len(self.values)}: {text} -> {array.shape}")
        self.values.append((wrapped, array))
        return len(self.values) - 1

    def pick(self, fits=lambda array: True):
        found = [k for k, (_, array) in enumerate(self.values) if fits(array)]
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
        if (made := move(self.values[first][1])) is None:
            return
        text, on_lazy, on_numpy, *others = made
        wrapped, arrays = zip(*(self.values[k] for k in (first, *others)))
        expected = np.asarray((on_numpy or on_lazy)(*arrays))
        if expected.size <= MOST_ELEMENTS and np.all(np.abs(expected.astype(float)) <= LARGEST):
            self.keep(f"{text} of {[first, *others]}", on_lazy(*wrapped), expected)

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
        return f"astype {dtype}", lambda a: a.astype(dtype), None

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

    def move_assign(self, a):
        def assign(a, b):
            a = a.copy()
            a[..., 1:] = b[..., :-1] > 0
            return a

        if a.ndim:
            return "assign", assign, None, self.pick(lambda b: b.shape == a.shape)

    def move_matmul(self, a):
        if a.ndim and a.dtype != bool:
            shape = self.random.choice((a.shape[-1:], (a.shape[-1], self.random.choice(LENGTHS))))
            return "matmul", np.matmul, None, self.source(shape)

    def move_ufunc(self, a):
        if a.ndim and a.dtype.kind == "f":
            ufunc, reference = self.random.choice(
                [
                    (support.row_sum, lambda a: a.sum(-1)),
                    (support.centre, lambda a: a - a.min(-1, keepdims=True)),
                    (support.running_sum, lambda a: a.cumsum(-1)),
                    (support.rises, numpy_rises),
                    (lambda a: support.peak(a)[1], lambda a: a.argmax(-1)),
                    (lambda a: support.add(a, a[..., ::-1]), lambda a: a + a[..., ::-1]),
                    (lambda a: support.running_sum(a, axis=0), lambda a: a.cumsum(0)),
                ]
            )
            return ufunc.__name__, ufunc, reference


def check(seed, moves=9):
    graph = Graph(seed)
    for _ in range(moves):
        graph.grow()
    chosen = sorted({len(graph.values) - 1, graph.pick(), graph.pick()})
    try:
        results = gufunc.prepare([graph.values[k][0] for k in chosen]).run()
        for k, result in zip(chosen, results):
            np.testing.assert_array_equal(get(result), graph.values[k][1], f"value {k}", strict=True)
    except Exception as error:
        error.add_note("\n".join([f"seed {seed}, results {chosen}", *graph.log]))
        raise


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        check(seed)
    print(f"{count} graphs agree with NumPy")
