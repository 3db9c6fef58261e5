"""Score many spectra against a template, with two gufuncs and some arithmetic that run as one kernel."""

import numpy as np

import gufunc


@gufunc.guvectorize("(n)->(n)")
def standardise(spectrum, out):
    out[:] = (spectrum - spectrum.mean()) / spectrum.std()


@gufunc.guvectorize("(n)->()")
def row_sum(row, out):
    for value in row:
        out[0] += value


def distance(counts, background, template):
    """One minus the correlation of each corrected spectrum with a standardised template."""
    return 1 - row_sum(standardise(np.log1p(counts) - background) * template) / counts.shape[-1]


def main(to_device=np.asarray, to_host=np.asarray):
    """Pass `cupy.asarray` and `cupy.asnumpy` to keep the work on a GPU."""
    rng = np.random.default_rng(0)
    channel = np.linspace(-1, 1, 500)
    peak, background = np.exp(-50 * channel**2), 3 - channel
    counts = rng.poisson(np.exp(background + rng.uniform(0, 1, (400, 1)) * peak)).astype(float)
    arrays = list(map(to_device, (counts, background, (peak - peak.mean()) / peak.std())))

    distances = to_host(gufunc.fuse(distance)(*arrays))
    prepared = gufunc.prepare(distance(*map(gufunc.lazy, arrays)))  # the same chain, to be run again as the data change

    expected = [1 - np.corrcoef(np.log1p(row) - background, peak)[0, 1] for row in counts]
    np.testing.assert_allclose([distances, to_host(prepared.run())], [expected] * 2, atol=1e-12)
    print(prepared.explain(source=False), end="\n\n")
    print(f"Spectrum {distances.argmin()} is the closest, found in {prepared.launches} launch; matches NumPy.")


if __name__ == "__main__":
    main()
