"""Score how unusual each reading of 4,096 sensors is, where some readings are missing."""

import math
import time

import numpy as np

from gufunc import guvectorize, supports_cuda


@guvectorize(["void(float32[:], float32[:])"], "(n)->(n)")
def z_scores(readings, out):
    total, count = 0.0, 0
    for x in readings:
        if not np.isnan(x):
            total += x
            count += 1
    mean = total / count
    squares = 0.0
    for x in readings:
        if not np.isnan(x):
            squares += (x - mean) ** 2
    scale = 1 / math.sqrt(squares / count)
    for i in range(len(readings)):
        out[i] = (readings[i] - mean) * scale


def main():
    rng = np.random.default_rng(0)
    readings = 20 + 5 * rng.standard_normal((4096, 1000), np.float32)
    readings[rng.random(readings.shape) < 0.05] = np.nan

    on_gpu = supports_cuda()
    if on_gpu:
        import cupy
    data = cupy.asarray(readings) if on_gpu else readings

    def timed_call():
        start = time.perf_counter()
        result = z_scores(data)
        if on_gpu:
            cupy.cuda.Device().synchronize()
        return result, time.perf_counter() - start

    _, first = timed_call()
    scores, second = timed_call()

    start = time.perf_counter()
    expected = (readings - np.nanmean(readings, -1, keepdims=True)) / np.nanstd(readings, -1, keepdims=True)
    numpy_seconds = time.perf_counter() - start
    np.testing.assert_allclose(scores.get() if on_gpu else scores, expected, atol=1e-4)

    print(f"Scored {readings.size:,} readings on the {'GPU' if on_gpu else 'CPU'}; the result matches NumPy.")
    print(f"gufunc: {second * 1e3:.1f} ms (first call: {first:.1f} s).  NumPy: {numpy_seconds * 1e3:.1f} ms.")
    print(f"\nHow it ran:\n{z_scores.explain(data, source=False)}")


if __name__ == "__main__":
    main()
