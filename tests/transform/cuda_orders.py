"""Runs whole CUDA programs that sort and select on the interpreter, with a row for each count of keys."""

import itertools

import numpy as np

from tests.transform.orders import key_patterns
from tests.transform.support import PassTest, lowered


def sort(a, given, out):
    count = given[0]
    out[:count] = np.sort(a[:count])


def argsort(a, given, out):
    count = given[0]
    out[:count] = np.argsort(a[:count])


def select(a, given, out):
    """The midpoint shows the next key too."""
    count, rank = given[0], given[1]
    if count > 0:
        out[0] = np.quantile(a[:count], (rank + 0.5) / max(count - 1, rank + 1), method="midpoint")


class CudaOrderTest(PassTest):
    def check_counts(self, kernel, schedule, dtype, room, counts):
        """Rows take the patterns of keys in turn, and ranks from both ends and the middle. Returns the program."""
        result = {sort: dtype, argsort: "i8", select: "f8"}[kernel]
        row = lowered(kernel, "n k -> n", f"{dtype} i8 {result}", rows=len(counts), n=room, k=2)
        keys, ranks = np.ones((len(counts), room), dtype), np.zeros(len(counts), np.int64)
        for number, count in enumerate(counts):
            keys[number, :count] = next(itertools.islice(key_patterns(count, np.dtype(dtype)), number % 5, None))
            ranks[number] = max(0, (count // 2, count - 1, count // 3, 0)[number % 4])
        return self.check_schedule(row, schedule, [keys, np.stack([counts, ranks], 1), np.zeros(keys.shape, result)])
