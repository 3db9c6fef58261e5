"""Moving statistics of daily temperatures with gaps, on a grid whose first axis is time."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gufunc import guvectorize

WINDOW, FEWEST = 31, 20


@guvectorize("(n),(),()->(n),(n)")
def moving_statistics(series, window, fewest, mean, deviation):
    """Over the trailing `window` days. NaN where fewer than `fewest` of them were measured."""
    total, squares, count = 0.0, 0.0, 0
    for day in range(len(series)):
        new = np.float64(series[day])
        if not np.isnan(new):
            total += new
            squares += new * new
            count += 1
        if day >= window:
            old = np.float64(series[day - window])
            if not np.isnan(old):
                total -= old
                squares -= old * old
                count -= 1
        if count >= fewest:
            mean[day] = total / count
            deviation[day] = np.sqrt(max(squares / count - (total / count) ** 2, 0.0))
        else:
            mean[day] = deviation[day] = np.nan


def temperatures(days=730, grid=(18, 36)):
    rng = np.random.default_rng(0)
    seasons = 12 + 9 * np.sin(2 * np.pi * np.arange(days) / 365.25)
    values = (seasons[:, None, None] + 3 * rng.standard_normal((days, *grid))).astype(np.float32)
    values[rng.random(values.shape) < 0.15] = np.nan
    values[200:215, :3] = np.nan  # an outage
    return values


def with_numpy(values):
    padded = np.pad(values.astype(np.float64), [(WINDOW - 1, 0), (0, 0), (0, 0)], constant_values=np.nan)
    windows = np.ma.masked_invalid(sliding_window_view(padded, WINDOW, axis=0))
    enough = windows.count(-1) >= FEWEST
    return np.where(enough, windows.mean(-1), np.nan), np.where(enough, windows.std(-1), np.nan)


def main(to_device=np.asarray, to_host=np.asarray):
    """Pass `cupy.asarray` and `cupy.asnumpy` to keep the work on a GPU."""
    values = temperatures()
    results = moving_statistics(to_device(values), WINDOW, FEWEST, axes=[(0,), (), (), (0,), (0,)])
    mean, deviation = map(to_host, results)
    np.testing.assert_allclose([mean, deviation], with_numpy(values), rtol=1e-5)
    print(f"The warmest {WINDOW} days of {values[0].size} cells averaged {np.nanmax(mean):.1f} °C; matches NumPy.")


if __name__ == "__main__":
    main()
