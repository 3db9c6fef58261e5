"""The host time of a tiny call on device arrays, beside CuPy's own `x.sum(-1)`.

python -m benchmarks.launch                                    # on a GPU
SOFTGPU_POOL=1 tests/softgpu/run python -m benchmarks.launch   # launches are only queued, so this is host time too
"""

from __future__ import annotations

import argparse
import math
import timeit

import numpy as np

import gufunc
from benchmarks.suites import named

CALLS = 200  # between waits: few enough that the stream's queue never fills
ROUNDS = 25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.parse_args()
    if not gufunc.supports_cuda():
        parser.error("this needs an NVIDIA GPU or the emulator, and the cuda12 or cuda13 extra")
    import cupy

    x = cupy.asarray(np.arange(32, dtype=np.float32).reshape(4, 8))
    row_sum = named("row_sum").build(gufunc.guvectorize, target="cuda")
    np.testing.assert_array_equal(row_sum(x).get(), x.sum(-1).get())
    calls = {"gufunc": lambda: row_sum(x), "cupy": lambda: x.sum(-1)}
    best = dict.fromkeys(calls, math.inf)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            cupy.cuda.Device().synchronize()
            best[name] = min(best[name], 1e6 * timeit.timeit(call, number=CALLS) / CALLS)
    print(f"gufunc {best['gufunc']:.1f} µs, CuPy {best['cupy']:.1f} µs: {best['gufunc'] / best['cupy']:.2f} times")


if __name__ == "__main__":
    main()
