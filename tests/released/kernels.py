"""The ufuncs in the stored pickles. Between them they hold every kind of thing that a pickle can.

A new format adds a file beside the old ones: `python -m tests.released.kernels`.
"""

import pickle
from pathlib import Path

from gufunc.ufunc import PICKLE_FORMAT
from tests.support import define

SCRIPT = '''
import functools, math, types
import numba
from gufunc import guvectorize, vectorize

WEIGHTS = np.array([1.0, 10.0, 100.0])
SETTINGS = types.SimpleNamespace(offset=0.5)
RECORD = np.dtype([("x", "f8"), ("n", "i4")])

class Negative(ValueError):
    pass

@numba.njit("int32(float64)")
def whole(x):
    return x

def power(x, exponent=1):
    return x**exponent

square = functools.partial(power, exponent=2)

@vectorize(["float64(float64, float64)"], identity=0)
def add(a, b):
    return a + b

def weighing(scale):
    @guvectorize(["void(f4[:], f4[:])", "void(f8[:], f8[:])"], "(3)->()", strict=True, boundscheck=True)
    def weigh(row, out):
        """A weighted sum."""
        if row[0] < 0:
            raise Negative(f"got {int(row[0])}")
        for i in range(3):
            out[0] = add(out[0], scale * WEIGHTS[i] * square(whole(row[i])))
        out[0] += math.sqrt(SETTINGS.offset / 2)

    return weigh

@guvectorize("(m?,n)->(m?,n-1)", fastmath={"contract"})
def difference(a, out):
    out[:] = a[:, 1:] - a[:, :-1]

@guvectorize([(numba.from_dtype(RECORD)[:], numba.float64[:])], "(n)->()")
def first(records, out):
    out[0] = records[0]["x"] * records[0]["n"]

@guvectorize(["void(f8[:], f8[:])"], "(n)->()", forceobj=True)
def distinct(row, out):
    out[0] = len(set(row))

total = guvectorize("(n)->()")(lambda row: row.sum())

@total.defvjp
@guvectorize("(n),(),()->(n)")
def spread(row, result, cotangent, out):
    out[:] = cotangent

def kernel():
    return dict(weigh=weighing(2), add=add, difference=difference, first=first, distinct=distinct, total=total)
'''

if __name__ == "__main__":
    with Path(__file__).with_name(f"format{PICKLE_FORMAT}.pickle").open("xb") as file:
        pickle.dump(define(SCRIPT)(), file, protocol=5)
