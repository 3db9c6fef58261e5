"""What the tests of each expansion of `Sort` and `Select` share."""

import numpy as np

from gufunc.ir.facts import Facts
from gufunc.ir.interpret import interpret_body
from gufunc.ir.nodes import INDEX, Buffer, Select, Sort, Space, Var
from gufunc.ir.ops import const
from gufunc.ir.passes import Dialect
from gufunc.ir.verify import verify
from gufunc.transform.memory import Memory
from gufunc.transform.order_cpu import make_room, numbered
from gufunc.transform.writer import Writer
from tests.transform.support import PassTest

COUNT, RANK = Var("n", INDEX), Var("r", INDEX)


def key_patterns(count, dtype):
    """Keys over the whole range, in clusters, tied at both ends of the range, and in orders that hurt pivots."""
    rng, top, rising = np.random.default_rng(count), np.iinfo(dtype).max, np.arange(count, dtype=dtype)
    spread = rng.integers(0, top, count, dtype, endpoint=True)
    yield spread
    yield spread >> rng.integers(0, 8 * spread.itemsize, count, dtype)
    yield rng.choice(np.array([0, 1, top // 2, top // 2 + 1, top - 1, top], dtype), count)
    yield np.full(count, top, dtype)
    yield np.minimum(rising, rising[::-1])


def sorting_by(algorithm):
    """The expansion of a positive count by one of the CPU's sorts."""

    def expand(body, memory):
        make_room(*body, memory)
        code = Writer(memory)
        algorithm(code, numbered(code, *body), COUNT, COUNT)
        return code.body

    return expand


class OrderTest(PassTest):
    def check_expansion(self, expand, statement, counts, dtypes=("u4", "u8"), patterns=key_patterns, room=None):
        """`statement` is SORT, ARGSORT or SELECT, and `expand(body, memory)` is the pass."""
        for dtype in map(np.dtype, dtypes):
            memory, capacity = Memory(Facts()), const(room or max(counts))
            vectors = ("keys", dtype, capacity), ("order", INDEX, capacity), ("picked", dtype, const(2))
            for name, held, length in vectors:
                memory.declare(Buffer(name, held, (length,), Space.SCRATCH))
            body = expand((statement,), memory)
            verify(body, Dialect.SCHEDULED, memory.buffers)
            for count in counts:
                for number, keys in enumerate(patterns(count, dtype)):
                    rank = (count // 2, count // 3, count - 1, 0, count * 3 // 4)[(number + count) % 5]
                    with self.subTest(dtype=dtype, count=count, keys=keys, rank=rank):
                        self._check_one(body, memory.buffers, statement, keys, rank)

    def _check_one(self, body, buffers, statement, keys, rank):
        arrays = {
            name: np.ones(buffers[name].shape[0].value, buffers[name].dtype) for name in ("keys", "order", "picked")
        }
        count = len(keys)
        arrays["keys"][:count] = keys
        interpret_body(body, buffers.values(), arrays, {COUNT.name: count, RANK.name: rank})
        if statement == SORT:
            self.assertEqual(arrays["keys"][:count].tolist(), sorted(keys.tolist()))
        elif statement == ARGSORT:
            self.assertEqual(arrays["order"][:count].tolist(), np.argsort(keys, kind="stable").tolist())
        elif count:
            self.assertEqual(arrays["picked"].tolist(), np.sort(keys)[[rank, min(rank + 1, count - 1)]].tolist())


SORT, ARGSORT, SELECT = Sort("keys", COUNT), Sort("keys", COUNT, "order"), Select("keys", COUNT, RANK, "picked")
